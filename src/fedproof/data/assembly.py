"""A user's rows as a data set: numbering classes and sites, and holding out a test set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedproof.core.errors import InputError
from fedproof.core.records import Id
from fedproof.kernels.jit import Array

from .dataset import Cells, Classes, Dataset, Examples, Sites, test_rows
from .encoding import Columns, Encoder

MAX_CLASSES = 2000
_TRAIN, _TEST, _TRUSTED = range(3)

Inputs = Callable[[Array], tuple[Tensor, Encoder | None]]  # all rows' inputs, given which rows are for training


@dataclass(frozen=True)
class Tags:
    """What is known of some rows besides their inputs."""

    labels: Array
    sites: Array | None = None
    groups: Array | None = None


def assemble(
    inputs: Inputs, main: Tags, test: Tags | None = None, trusted: Tags | None = None, *, columns: Columns | None = None
) -> Dataset:
    """Rows are in the order main, test, trusted. Without `test`, a fifth of each site and class is held out."""
    parts = {role: part for role, part in enumerate([main, test, trusted]) if part}
    roles = np.concatenate([np.full(len(part.labels), role) for role, part in parts.items()])
    classes, labels = _classes(np.concatenate([part.labels for part in parts.values()]))
    ids, sites = _numbered([part.sites for part in parts.values()], roles, main.sites)
    groups = _numbered([part.groups for part in parts.values()], roles, main.groups)[1]
    if ids and test and test.sites is not None and (sites[roles == _TEST] < 0).all():
        found = f"the test data's sites, such as {str(test.sites[0])!r}, are not among the clients, such as {ids[0]!r}"
        raise InputError(f"{found}; name them alike, or give `path` and `test` as tables of site = file")
    own = roles == _TRAIN
    if test is None:
        _, firsts, group_of = np.unique(groups[own] if main.groups is not None else np.flatnonzero(own), True, True)
        roles[own] = np.where(test_rows((sites * len(classes) + labels)[firsts])[group_of], _TEST, _TRAIN)
    elif (shared := groups[roles == _TEST] >= 0).any():
        assert test.groups is not None
        raise InputError(f"group {str(test.groups[shared.argmax()])!r} is in both the training and the test data")
    if not (roles == _TEST).any():
        raise InputError(f"{len(roles)} examples are too few to hold out a test set")
    x, encoder = inputs(np.flatnonzero(roles == _TRAIN))
    everything, train, held = Examples(x, torch.from_numpy(labels)), roles != _TEST, roles == _TEST
    return Dataset(
        everything.take(np.flatnonzero(train)),
        everything.take(np.flatnonzero(held)),
        classes,
        Sites(ids, sites[train], sites[held]) if ids else None,
        None if main.groups is None else groups[train],
        np.flatnonzero(roles[train] == _TRUSTED) if trusted else None,
        encoder,
        Cells(*({name: values[rows] for name, values in columns.items()} for rows in (train, held)))
        if columns
        else None,
    )


def checked(x: Array, y: Array) -> tuple[Tensor, Array]:
    """Arrays of inputs and labels. Integer inputs stay so, since they may be tokens."""
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim < 2 or y.shape != x.shape[:1] or x.size == 0 or x.dtype.kind not in "biuf":
        raise InputError(f"needs a row of numbers in x for each label, but x is {x.dtype} {x.shape} and y {y.shape}")
    with np.errstate(over="ignore"):
        x = np.ascontiguousarray(x, np.int64 if x.dtype.kind in "iu" else np.float32)
    if not (finite := np.isfinite(x).reshape(len(x), -1).all(axis=1)).all():
        raise InputError(f"example {finite.argmin()} holds NaN or infinity; fill in or remove such values")
    return torch.tensor(x), y


def stacked(parts: Sequence[Tensor]) -> Inputs:
    if len(shapes := {tuple(x.shape[1:]) for x in parts}) > 1:
        raise InputError(f"all inputs should have one shape, but they have {' and '.join(map(str, shapes))}")
    return lambda _: (parts[0] if len(parts) == 1 else torch.cat(list(parts)), None)


def _classes(labels: Array) -> tuple[Classes, Array]:
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise InputError("labels should be classes, but some are fractions or missing")
    names, numbers = _distinct(labels)
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(f"labels should take 2 to {MAX_CLASSES:,} values, but they take {len(names):,}")
    return Classes(map(str, names)), numbers


def _numbered(parts: Sequence[Array | None], roles: Array, main: Array | None) -> tuple[tuple[Id, ...], Array]:
    """The main rows' distinct values, and each row's place among them; -1 for one that has none of them."""
    numbers = np.full(len(roles), -1)
    if main is None:
        return (), numbers
    ids = _distinct(main)[0]
    places = {value: place for place, value in enumerate(ids)}
    for role, part in zip(np.unique(roles), parts, strict=True):
        if part is not None:
            values, inverse = _distinct(part)
            numbers[roles == role] = np.array([places.get(value, -1) for value in values])[inverse]
    return ids, numbers


def _distinct(values: Array) -> tuple[tuple[Id, ...], Array]:
    """Sorted, and as numbers if all are whole numbers."""
    distinct, inverse = np.unique(values.astype(str) if values.dtype.kind in "OS" else values, return_inverse=True)
    names = [
        str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in distinct.tolist()
    ]
    if not all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in names):
        return tuple(names), inverse
    whole, places = np.unique([int(name) for name in names], return_inverse=True)
    return tuple(whole.tolist()), places[inverse]
