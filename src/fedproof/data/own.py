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

from .dataset import Data, Dataset, Examples, split

MAX_CLASSES = 2000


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
            pairs = [_arrays(part) for part in (parts[:1] if parts[1] is None else parts)]
        return dataset_of(pairs)


def dataset_of(pairs: list[tuple[Tensor, Array]]) -> Dataset:
    """From a training pair of inputs and labels, and perhaps a test pair."""
    if pairs[-1][0].shape[1:] != pairs[0][0].shape[1:]:
        shapes = [tuple(x.shape[1:]) for x, _ in pairs]
        raise InputError(f"training inputs have shape {shapes[0]}, but test inputs have {shapes[1]}")
    names, labels = number_labels(np.concatenate([y for _, y in pairs]))
    numbered = torch.from_numpy(labels).split([len(y) for _, y in pairs])
    parts = [Examples(x, y) for (x, _), y in zip(pairs, numbered, strict=True)]
    train, test = parts if len(parts) == 2 else split(parts[0])
    if len(test) == 0:
        raise InputError(f"{len(train)} examples are too few to hold out a test set")
    return Dataset(train, test, names)


def number_labels(labels: Array) -> tuple[tuple[str, ...], Array]:
    """The classes' names in sorted order, and each label's place among them."""
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise InputError("labels should be classes, but some are fractions or missing")
        labels = labels.astype(np.int64)
    names, numbers = np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(f"labels should take 2 to {MAX_CLASSES:,} values, but they take {len(names):,}")
    return tuple(map(str, names.tolist())), numbers.astype(np.int64)


def _arrays(given: Any) -> tuple[Tensor, Array]:
    try:
        if isinstance(given, torch.utils.data.TensorDataset):
            given = given.tensors
        if not (isinstance(given, tuple | list) and len(given) == 2):
            items = [given[index] for index in range(len(given))]
            given = np.stack([_array(x) for x, _ in items]), np.stack([_array(y) for _, y in items])
        x, y = torch.tensor(np.ascontiguousarray(_array(given[0]))), _array(given[1])
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(f"should be a name, (x, y) arrays or a Dataset of (x, y) items ({describe(error)})") from error
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim < 2 or y.shape != x.shape[:1]:
        raise InputError(f"needs a row of x for each label, but x has shape {tuple(x.shape)} and y {y.shape}")
    x = x if x.dtype in (torch.int32, torch.int64) else x.float()  # integers may be tokens
    if not (finite := np.isfinite(x.numpy()).reshape(len(x), -1).all(axis=1)).all():
        raise InputError(f"example {finite.argmin()} holds NaN or infinity; fill in or remove such values")
    return x, y


def _array(values: Any) -> Array:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
