"""A user's data, given as Python objects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from fedproof.core.component import Adopted
from fedproof.core.errors import InputError, blamed_on, describe
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.kernels.jit import Array

from .assembly import Tags, assemble, checked, stacked
from .dataset import Classes, Data, Dataset

_ROLES = ("train", "test", "trusted")


class OwnData(Adopted, Data):
    """A pair of arrays (x, y) or a map-style Dataset of (x, y) items; or a list of those, or a dict by client's name.

    A function may return any of these, or {"train": ..., "test": ..., "trusted": ...}.
    """

    test: Any = None
    trusted: Any = None
    classes: tuple[str, ...] | None = None  # the names of labels 0, 1 and so on. Left out: the Dataset's `classes`

    def load(self) -> Dataset:
        return self._dataset

    @cached_property
    def _dataset(self) -> Dataset:
        if self.arguments and not callable(self.target):
            raise InputError(
                "unknown key; data given as an object takes `test`, `trusted` and `classes`", next(iter(self.arguments))
            )
        with Key(0).at("own data").seeding_globals():  # a Dataset's transforms may be random
            given = self.call() if callable(self.target) else self.target
            by_role = given if isinstance(given, Mapping) and "train" in given else {"train": given}
            if stray := by_role.keys() - set(_ROLES):
                raise InputError(f"beside train there may be only test and trusted, not {min(map(str, stray))!r}")
            by_role = {"test": self.test, "trusted": self.trusted} | dict(by_role)
            parts = [_by_client(by_role[role]) if by_role[role] is not None else {} for role in _ROLES]
            inputs: list[Tensor] = []
            tags = [_tagged(part, inputs) for part in parts]
        if tags[0] is None:
            raise InputError("there is no training data")
        dataset = assemble(stacked(inputs), tags[0], *tags[1:])
        return _named(dataset, self.classes, next(iter(parts[0].values())))


def from_python(value: Any) -> Any:
    """A dict of clients or of roles is data, not a table of settings."""
    holds_data = isinstance(value, Mapping) and "name" not in value and value and all(map(_is_a_set, value.values()))
    return {"name": value} if holds_data or (isinstance(value, Mapping) and "train" in value) else value


def arrays_of(given: Any) -> tuple[Tensor, Array]:
    try:
        if isinstance(given, torch.utils.data.TensorDataset):
            given = given.tensors
        if not (isinstance(given, tuple | list) and len(given) == 2):
            items = [given[index] for index in range(len(given))]
            if isinstance(items[0], Mapping | DataLoader):
                raise TypeError("it holds dicts or DataLoaders; give (x, y) items, or each loader's .dataset")
            given = np.stack([_array(x) for x, _ in items]), np.stack([_array(y) for _, y in items])
        x, y = _array(given[0]), _array(given[1])
    except (TypeError, ValueError, LookupError) as error:
        raise InputError(f"should be (x, y) arrays or a Dataset of (x, y) items ({describe(error)})") from error
    return checked(x, y)


def _is_a_set(value: Any) -> bool:
    """As against one item, whose label is a single value."""
    if isinstance(value, tuple | list):
        is_items = len(value) > 2 and all(isinstance(item, tuple) and len(item) == 2 for item in value)
        return is_items or (
            len(value) == 2
            and isinstance(value[0], Tensor | np.ndarray)
            and value[0].ndim > 1
            and len(value[0]) in np.shape(value[1])[:1]
        )
    return hasattr(value, "__getitem__") and not (isinstance(value, Mapping | str) or hasattr(value, "shape"))


def _by_client(given: Any) -> dict[Id | None, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    return (
        dict(enumerate(given))
        if isinstance(given, list | tuple) and given and all(map(_is_a_set, given))
        else {None: given}
    )


def _tagged(clients: dict[Id | None, Any], inputs: list[Tensor]) -> Tags | None:
    labels = []
    for client, given in clients.items():
        with blamed_on("" if client is None else client):
            x, y = arrays_of(given)
        inputs.append(x)
        labels.append(y)
    sites = None if None in clients else np.repeat(list(map(str, clients)), [len(y) for y in labels])
    return Tags(np.concatenate(labels), sites) if clients else None


def _named(dataset: Dataset, names: Sequence[str] | None, source: Any) -> Dataset:
    """Named classes keep their numbers, even if some have no example, since the user's model counts on them."""
    while names is None and not hasattr(source, "classes") and hasattr(source, "dataset"):  # a Subset
        source = source.dataset
    found = list(map(str, getattr(source, "classes", ()) if names is None else names))
    if not all(label.isdecimal() and int(label) < len(found) for label in dataset.classes) or len(set(found)) < len(
        found
    ):
        if names is not None:
            raise InputError(
                f"should give distinct names to labels 0, 1 and so on, up to {dataset.classes[-1]}", "classes"
            )
        return dataset
    numbers = torch.tensor(list(map(int, dataset.classes)))
    train, test = (replace(part, y=numbers[part.y]) for part in (dataset.train, dataset.test))
    return replace(dataset, train=train, test=test, classes=Classes(found))


def _array(values: Any) -> Array:
    if hasattr(values, "getbands"):  # a picture from Pillow
        return np.atleast_3d(np.divide(values, 255, dtype=np.float32)).transpose(2, 0, 1)
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
