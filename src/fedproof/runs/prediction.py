"""What a study leaves behind to predict with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from fedproof.core.errors import InputError, blamed_on
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.core.settings import Table
from fedproof.data import Data, Digits
from fedproof.data.assembly import checked
from fedproof.data.clients import numbers_of
from fedproof.data.encoding import Encoder
from fedproof.data.files import arrays_in
from fedproof.data.text import Worded
from fedproof.forensics.maps import Map, mapped
from fedproof.models import Model

from .folder import ENCODER, MAPS, MODEL, reading

_AT_ONCE = 1024


@dataclass(frozen=True)
class Kit:
    state_dict: dict[str, Tensor] | None = None
    encoder: Encoder | None = None
    maps: dict[int, Map] = field(default_factory=dict)  # by the client's number

    @classmethod
    def read(cls, folder: Path) -> "Kit":
        maps: dict[int, Map] = {}
        for name, values in (reading(folder / MAPS, safetensors.numpy.load) or {}).items():
            number, _, part = name.partition("/")
            maps.setdefault(int(number), {})[part] = values
        return cls(
            reading(folder / MODEL, safetensors.torch.load),
            reading(folder / ENCODER, Encoder.model_validate_json),
            maps,
        )

    def files(self) -> dict[str, bytes | str]:
        if self.state_dict is None:
            return {}
        files: dict[str, bytes | str] = {MODEL: safetensors.torch.save(self.state_dict)}
        if self.encoder:
            files[ENCODER] = self.encoder.model_dump_json(indent=1)
        if self.maps:
            parts = {
                f"{n}/{part}": np.ascontiguousarray(a) for n, fitted in self.maps.items() for part, a in fitted.items()
            }
            files[MAPS] = safetensors.numpy.save(parts)
        return files

    def inputs(self, rows: Any, client: Id | None, spec: Table, ids: Sequence[Id]) -> Tensor:
        if client is None and self.maps:
            aligned = ", ".join(str(ids[number]) for number in self.maps)
            raise InputError(f"say whose rows these are, since a map applies to those of {aligned}", "client")
        if client is not None and spec["topology"]["name"] in ("solo", "gossip"):
            raise InputError("only one client's model is kept; to get this one's, `exclude` the others", "client")
        with blamed_on("client"):
            fitted = None if client is None else self.maps.get(int(numbers_of([client], ids)[0]))
        in_a_file = isinstance(rows, str | PathLike)
        if self.encoder and not (in_a_file and Path(rows).suffix.lower() != ".npz"):
            raise InputError("the model was trained on a table, so new rows must be a table file with the same columns")
        if in_a_file:
            x = self._read(Path(rows), spec)
        elif isinstance(data := _data(spec), Worded) and all(isinstance(row, str) for row in rows):
            x = data.tokens(rows)
        else:
            x = _tensor(rows)
        return mapped(fitted, x) if fitted else x

    def scores(self, x: Tensor, spec: Table, classes: int) -> Tensor:
        """This builds the spec's model, and so runs any file that the spec names for it."""
        if self.state_dict is None:
            raise InputError("this study kept no model; use `run`, `diagnose` or `harmonize`")
        if "<Python object" in str(spec["model"]):
            raise InputError("the model was a Python object; load `state_dict` into it and call it on `inputs(rows)`")
        with Key(0).seeding_globals():
            module, takes_floats = (
                Model.resolve(spec["model"]).without("weights").make(x[[0, 0]], classes, _data(spec).word_vectors())
            )
        try:
            module.load_state_dict(self.state_dict)
        except RuntimeError:
            raise InputError(f"rows of shape {tuple(x.shape[1:])} do not fit the model that was trained") from None
        with torch.no_grad():
            return torch.cat([module(part.float() if takes_floats else part) for part in x.split(_AT_ONCE)])

    def _read(self, path: Path, spec: Table) -> Tensor:
        if path.suffix.lower() == ".npz":
            return _tensor(arrays_in(path, "x")["x"])
        return _data(spec).new_rows(path, self.encoder)


def _data(spec: Table) -> Data:
    """Its files are not read. Data that came from Python has no form of its own."""
    return Data.resolve(spec["data"]) if spec["data"]["name"] in Data.catalogue() else Digits()


def _tensor(rows: Any) -> Tensor:
    try:
        x = np.asarray(rows.detach().cpu() if isinstance(rows, Tensor) else rows)
    except ValueError:
        x = np.empty(0)
    if x.ndim < 2:
        raise InputError("the rows should be an array with one input after another, all of one shape")
    return checked(x, np.zeros(len(x)))[0]
