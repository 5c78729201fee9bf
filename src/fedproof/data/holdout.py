"""The part of the training data that no client gets."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.core.settings import Settings, Share
from fedproof.kernels.jit import Array

from .dataset import Classes, Dataset, Label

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
    biased_class: Label | None = None
    """The class that `bias` favours. Left out: the second."""
    validation: Size | None = None
    """The size of the validation set. Left out: 1,000, or a tenth of the data if that is less."""

    @model_validator(mode="after")
    def _class_needs_bias(self) -> Self:
        if self.biased_class is not None and self.bias is None:
            raise InputError("has no effect without `bias`", "biased_class")
        return self

    def split(self, dataset: Dataset, key: Key) -> Split:
        labels, given = dataset.train.y.numpy(), dataset.trusted
        if given is not None and (self.trusted is not None or self.bias is not None):
            raise InputError("the data has a trusted file, which is the trusted set; remove `trusted` and `bias` here")
        order, groups = _shuffled(dataset, key)
        trusted = min(100, len(order) // 4) if self.trusted is None else self.trusted
        validation = min(1000, len(order) // 10) if self.validation is None else self.validation
        if validation + trusted * (given is None) >= len(order):
            raise InputError(
                f"{trusted:,} trusted and {validation:,} validation examples leave none of the"
                f" {len(order):,} for the clients; make them smaller"
            )
        cut = np.searchsorted(groups, groups[validation])  # never through a group
        validation_rows, rest = order[:cut], order[cut:]
        if given is not None:
            return Split(given, validation_rows, np.sort(rest))
        classes = dataset.classes
        chosen = np.arange(trusted) if self.bias is None else self._biased(labels[rest], classes, trusted, self.bias)
        return Split(rest[chosen], validation_rows, np.sort(np.delete(rest, chosen)))

    def _biased(self, labels: Array, classes: Classes, size: int, bias: float) -> Array:
        (place,) = [1] if self.biased_class is None else classes.numbers_of([self.biased_class])
        favoured = round(bias * size)
        others = np.bincount(np.arange(size - favoured) % (len(classes) - 1), minlength=len(classes) - 1)
        chosen = []
        for label, count in enumerate(np.insert(others, place, favoured)):
            chosen.append(np.flatnonzero(labels == label)[:count])
            if len(chosen[-1]) < count:
                raise InputError(f"needs {count} examples of class {label}, but there are {len(chosen[-1])}", "bias")
        return np.concatenate(chosen)


def _shuffled(dataset: Dataset, key: Key) -> tuple[Array, Array]:
    """The rows that may be held out, group by group in random order, and the rank of each one's group."""
    rows = np.delete(np.arange(len(dataset.train)), [] if dataset.trusted is None else dataset.trusted)
    groups = rows if dataset.groups is None else dataset.groups[rows]
    ranks = key.numpy().permutation(groups.max() + 1)[groups]
    if dataset.sites:  # a group of each site goes last, so that no site is left with nothing
        firsts = np.unique(dataset.sites.train[rows], return_index=True)[1]
        ranks = ranks + np.isin(groups, groups[firsts]) * (ranks.max() + 1)
    order = np.argsort(ranks, kind="stable")
    return rows[order], ranks[order]
