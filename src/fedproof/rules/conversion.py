"""What stand-alone rules are given, as a matrix, and their result back in the same form."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedproof.core.errors import InputError, describe
from fedproof.core.updates import Updates

Form = frozenset[tuple[str | None, tuple[int, ...]]]


class Converted:
    """An (n, d) tensor or array, or a list of vectors or of state dicts.

    In a list, the commonest keys and shapes count as right, and the other entries as not `well_formed`.
    """

    def __init__(self, given: Any, sizes: Any = None) -> None:
        self._stacked = isinstance(given, Tensor | np.ndarray)
        if not (self._stacked and given.ndim == 2) and not (isinstance(given, Sequence) and not isinstance(given, str)):
            found = f"shape {tuple(given.shape)}" if self._stacked else type(given).__name__
            raise InputError(f"updates should be an (n, d) matrix or a list of vectors or state dicts, not {found}")
        if len(given) == 0:
            raise InputError("there are no updates")
        if self._stacked:
            self._model, self.well_formed = given[0], np.ones(len(given), bool)
            matrix = _working(_tensor(given))
        else:
            matrix = self._stack(given)
        if matrix.shape[1] == 0:
            raise InputError("the updates are empty")
        self._like = matrix[0]
        self.updates = Updates.of(matrix, sizes=None if sizes is None else _sizes(sizes, len(matrix)))

    def vector(self, entry: Any) -> Tensor | None:
        """Another entry of the same form, such as the server's own update."""
        if entry is None:
            return None
        if _form(entry) != _form(self._model):
            raise InputError("should have the same keys and shape as one update", "reference")
        return self._flat(entry).to(self._like)

    def like_one(self, vector: Tensor) -> Any:
        models = _parts(self._model)
        pieces = vector.split([math.prod(np.shape(model)) for model in models.values()])
        parts = {key: _restored(piece, model) for (key, model), piece in zip(models.items(), pieces, strict=True)}
        return parts if isinstance(self._model, Mapping) else parts[None]

    def like_all(self, matrix: Tensor) -> Any:
        if self._stacked:
            return _restored(matrix, self._model, matrix.shape)
        return [self.like_one(row) for row in matrix]

    def _stack(self, entries: Sequence[Any]) -> Tensor:
        forms = [_form(entry) for entry in entries]
        (usual, count), *others = Counter(forms).most_common(2)
        if usual is None or (others and others[0][1] == count):
            raise InputError("the updates do not agree on a shape, or hold something other than numbers")
        self.well_formed = np.array([form == usual for form in forms])
        # The precision is the commonest too, or one client could have everybody's values rounded.
        kinds = {i: _precision(entries[i]) for i in np.flatnonzero(self.well_formed).tolist()}
        commonest = Counter(kinds.values()).most_common(1)[0][0]
        self._model = next(entries[i] for i, kind in kinds.items() if kind == commonest)
        first = self._flat(self._model)
        matrix = first.new_empty(len(entries), len(first))
        for row, entry, sound in zip(matrix, entries, self.well_formed, strict=True):
            row.copy_(self._flat(entry)) if sound else row.zero_()
        return matrix

    def _flat(self, entry: Any) -> Tensor:
        parts = [_tensor(_parts(entry)[key]).reshape(-1) for key in _parts(self._model)]
        parts = [_working(part) if part.is_floating_point() else part for part in parts]
        return _working(parts[0] if len(parts) == 1 else torch.cat(parts))


def _parts(entry: Any) -> Mapping[Any, Any]:
    return entry if isinstance(entry, Mapping) else {None: entry}


def _form(entry: Any) -> Form | None:
    try:
        return frozenset((key, tuple(_tensor(part).shape)) for key, part in _parts(entry).items()) or None
    except InputError:
        return None


def _precision(entry: Any) -> frozenset[tuple[Any, torch.dtype]]:
    return frozenset((key, _tensor(part).dtype) for key, part in _parts(entry).items())


def _tensor(values: Any) -> Tensor:
    try:
        if not isinstance(values, Tensor):
            with warnings.catch_warnings(action="ignore"):  # torch minds a read-only array; we only read it
                values = torch.from_numpy(np.asarray(values, order="C"))
    except (TypeError, ValueError) as error:
        raise InputError(f"updates should hold real numbers ({describe(error)})") from None
    if values.is_complex():
        raise InputError("updates should hold real numbers, not complex ones")
    return values.detach().to_dense()


def _working(values: Tensor) -> Tensor:
    narrow = values.is_floating_point() and values.dtype != torch.float64
    return values.float() if narrow else values.double()


def _restored(values: Tensor, model: Any, shape: Sequence[int] | None = None) -> Any:
    original = _tensor(model)
    values = values.reshape(original.shape if shape is None else shape)
    if original.is_floating_point():
        values = values.to(original.dtype)
    elif original.ndim == 0:  # a counter in a state dict, such as BatchNorm's
        values = values.round().to(original.dtype)
    return values if isinstance(model, Tensor) else values.numpy()


def _sizes(sizes: Any, n: int) -> Any:
    values = np.asarray(sizes, np.float64)
    if values.shape != (n,) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"should be {n} positive numbers, one for each update", "sizes")
    return values
