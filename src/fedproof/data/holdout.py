"""The part of the training data that no client gets."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.core.settings import Settings, Share
from fedproof.kernels.jit import Array

Size = Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class Split:
    """Disjoint rows of the training data."""

    trusted: Array
    validation: Array
    clients: Array


class Holdout(Settings):
    """Examples set aside from the training data, in the same way whatever the rule."""

    trusted: Size | None = None
    """The size of the server's trusted (root) set. Left out: 100, or a quarter of the data if that is less."""
    bias: Share | None = None
    """The share of the trusted set taken from `biased_class`; the rest is even. Left out: a random draw."""
    biased_class: Size = 1
    """The class that `bias` favours."""
    validation: Size | None = None
    """The size of the validation set. Left out: 1,000, or a tenth of the data if that is less."""

    def split(self, labels: Array, classes: int, key: Key) -> Split:
        trusted = min(100, len(labels) // 4) if self.trusted is None else self.trusted
        validation = min(1000, len(labels) // 10) if self.validation is None else self.validation
        if trusted + validation >= len(labels):
            raise InputError(
                f"{trusted:,} trusted and {validation:,} validation examples leave none of the"
                f" {len(labels):,} for the clients; make them smaller"
            )
        validation_rows, rest = np.split(key.numpy().permutation(len(labels)), [validation])
        chosen = np.arange(trusted) if self.bias is None else self._biased(labels[rest], classes, trusted, self.bias)
        return Split(rest[chosen], validation_rows, np.sort(np.delete(rest, chosen)))

    def _biased(self, labels: Array, classes: int, size: int, bias: float) -> Array:
        if self.biased_class >= classes:
            raise InputError(f"the classes are numbered 0 to {classes - 1}", "biased_class")
        favoured = round(bias * size)
        others = np.bincount(np.arange(size - favoured) % (classes - 1), minlength=classes - 1)
        chosen = []
        for label, count in enumerate(np.insert(others, self.biased_class, favoured)):
            chosen.append(np.flatnonzero(labels == label)[:count])
            if len(chosen[-1]) < count:
                raise InputError(f"needs {count} examples of class {label}, but there are {len(chosen[-1])}", "bias")
        return np.concatenate(chosen)
