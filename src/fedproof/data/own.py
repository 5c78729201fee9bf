"""A user's data, given as Python objects."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedproof.core.component import Adopted
from fedproof.core.errors import InputError, describe
from fedproof.core.keys import Key
from fedproof.kernels.jit import Array

from .assembly import Tags, assemble, checked, stacked
from .dataset import Data, Dataset


class OwnData(Adopted, Data):
    """A pair of arrays (x, y), a map-style Dataset of (x, y) items, or a function that returns either.

    A function may also return {"train": ..., "test": ...}, and the key `test` takes a test set of its own.
    """

    test: Any = None

    def load(self) -> Dataset:
        return self._dataset

    @cached_property
    def _dataset(self) -> Dataset:
        if self.arguments and not callable(self.target):
            raise InputError("unknown key; data given as an object takes only `test`", next(iter(self.arguments)))
        with Key(0).at("own data").seeding_globals():  # a Dataset's transforms may be random
            given = self.call() if callable(self.target) else self.target
            parts = [given.get("train"), given.get("test")] if isinstance(given, Mapping) else [given, self.test]
            pairs = [arrays_of(part) for part in (parts[:1] if parts[1] is None else parts)]
        return assemble(stacked([x for x, _ in pairs]), *(Tags(y) for _, y in pairs))


def arrays_of(given: Any) -> tuple[Tensor, Array]:
    try:
        if isinstance(given, torch.utils.data.TensorDataset):
            given = given.tensors
        if not (isinstance(given, tuple | list) and len(given) == 2):
            items = [given[index] for index in range(len(given))]
            given = np.stack([_array(x) for x, _ in items]), np.stack([_array(y) for _, y in items])
        x, y = _array(given[0]), _array(given[1])
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(f"should be a name, (x, y) arrays or a Dataset of (x, y) items ({describe(error)})") from error
    return checked(x, y)


def _array(values: Any) -> Array:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
