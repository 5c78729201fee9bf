"""What a study leaves behind to predict with."""

from collections.abc import Iterable, Sequence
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
from fedproof.core.records import Id, Prediction
from fedproof.core.settings import Table
from fedproof.data import Data, Digits
from fedproof.data import Table as TableData
from fedproof.data.assembly import checked
from fedproof.data.clients import numbers_of
from fedproof.data.encoding import Encoder, columns_of
from fedproof.data.files import arrays_in
from fedproof.data.text import Worded
from fedproof.forensics.maps import Map, mapped
from fedproof.models import Model
from fedproof.models.base import as_class_scores

from .fingerprint import sources_of
from .folder import ENCODER, ENSEMBLE, MAPS, MODEL, reading
from .saved_ensemble import SavedEnsemble
from .voters import Workshop

_AT_ONCE = 1024


@dataclass(frozen=True)
class Kit:
    state_dict: dict[str, Tensor] | None = None
    encoder: Encoder | None = None
    maps: dict[int, Map] = field(default_factory=dict)  # by the client's number
    ensemble: SavedEnsemble | None = None
    model: Model | None = None  # only while the result is in memory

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
            SavedEnsemble.read(folder),
        )

    def files(self) -> dict[str, bytes | str]:
        if self.ensemble:
            return {ENSEMBLE: self.ensemble.roster.model_dump_json()}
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
        data = _data(spec)
        x = data.new_rows(_table_file(rows), self.encoder) if self.encoder else _unencoded(rows, data)
        return mapped(fitted, x) if fitted else x

    def scores(self, x: Tensor, spec: Table, classes: int) -> Tensor:
        """This builds the spec's model, and so runs any file that the spec names for it."""
        if self.state_dict is None:
            raise InputError("this study kept no model; use `run`, `diagnose`, `harmonize` or `certify`")
        model = (
            self.model.without("weights")
            if self.model
            else _model(spec, "load `state_dict` into it and call it on `inputs(rows)`")
        )
        with Key(0).seeding_globals():
            module, takes_floats = model.make(x[[0, 0]], classes, _data(spec).word_vectors())
        try:
            module.load_state_dict(self.state_dict)
        except RuntimeError:
            raise InputError(f"rows of shape {tuple(x.shape[1:])} do not fit the model that was trained") from None
        with torch.no_grad():
            return torch.cat(
                [as_class_scores(module(part.float() if takes_floats else part)) for part in x.split(_AT_ONCE)]
            )

    def certified(self, rows: Any, spec: Table) -> list[Prediction]:
        assert self.ensemble
        data, roster, fitted = _data(spec), self.ensemble.roster, self.ensemble.member(0).encoder
        if fitted and isinstance(data, TableData):
            columns = data.new_columns(_table_file(rows), fitted)
        else:
            x = _unencoded(rows, data)
            if list(x.shape[1:]) != roster.shape:
                raise InputError(
                    f"the rows have shape {tuple(x.shape[1:])}, but the members take {tuple(roster.shape)}"
                )
            x, columns = x.float() if roster.takes_floats else x, columns_of(x.numpy()) if fitted else {}
        if roster.source and not self.ensemble.workshop and roster.source != sources_of(spec["model"]):
            raise InputError(
                "its file has changed since the members were trained; restore it or certify again", "model"
            )
        workshop = self.ensemble.workshop or Workshop(
            _model(spec, "repeat `certify` with it, and predict from its result"),
            data.word_vectors(),
            len(roster.classes),
            spec["seed"],
        )
        return self.ensemble.predict(lambda own: torch.from_numpy(own.encode(columns)) if own else x, workshop)


def _table_file(rows: Any) -> Path:
    if not isinstance(rows, str | PathLike) or Path(rows).suffix.lower() == ".npz":
        raise InputError("the model was trained on a table, so new rows must be a table file with the same columns")
    return Path(rows)


def _unencoded(rows: Any, data: Data) -> Tensor:
    if isinstance(rows, str | PathLike):
        path = Path(rows)
        return _tensor(arrays_in(path, "x")["x"]) if path.suffix.lower() == ".npz" else data.new_rows(path, None)
    is_text = isinstance(rows, Iterable) and all(isinstance(row, str) for row in rows)
    return data.tokens(rows) if is_text and isinstance(data, Worded) else _tensor(rows)


def _model(spec: Table, remedy: str) -> Model:
    if "<Python object" in str(spec["model"]):
        raise InputError(f"the model was a Python object; {remedy}")
    model: Model = Model.resolve(spec["model"])
    return model.without("weights")


def _data(spec: Table) -> Data:
    """Its files are not read. Data that came from Python has no form of its own."""
    return Data.resolve(spec["data"]) if str(spec["data"]["name"]) in Data.catalogue() else Digits()


def _tensor(rows: Any) -> Tensor:
    try:
        x = np.asarray(rows.detach().cpu() if isinstance(rows, Tensor) else rows)
    except ValueError:
        x = np.empty(0)
    if x.ndim < 2:
        raise InputError("the rows should be an array with one input after another, all of one shape")
    return checked(x, np.zeros(len(x)))[0]
