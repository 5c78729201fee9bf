"""Labelled examples in memory, and the component that supplies them."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from fedproof.core.component import Component
from fedproof.core.errors import InputError, suggestion
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.core.settings import Table
from fedproof.kernels.jit import Array

from .encoding import Columns, Encoder

TEST_SHARE = 0.2

Label = int | str
ClassPair = tuple[Label, Label]


@dataclass(frozen=True)
class Examples:
    x: Tensor
    y: Tensor  # class numbers from 0

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "Examples":
        index = torch.as_tensor(rows, device=self.y.device)
        return Examples(self.x[index], self.y[index])

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.x.to(device), self.y.to(device))


class Classes(tuple[str, ...]):
    """The names of the classes, in the order of the model's outputs."""

    def numbers_of(self, labels: Sequence[Label]) -> list[int]:
        """The classes that a spec means: by name, or else by their place from 0."""
        places = {str(number): number for number in range(len(self))} if not all(map(str.isdecimal, self)) else {}
        places |= {spelt: number for how in (str.casefold, str) for number, spelt in enumerate(map(how, self))}
        numbers = [places.get(str(label), places.get(str(label).casefold(), -1)) for label in labels]
        if -1 in numbers:
            label = labels[numbers.index(-1)]
            advice = (
                suggestion(label, self) if isinstance(label, str) else f"the classes run from {self[0]} to {self[-1]}"
            )
            raise InputError(f"there is no class {label!r}; {advice}")
        if len(set(numbers)) < len(numbers):
            raise InputError(f"the classes should differ, but both are {self[numbers[0]]!r}")
        return numbers


@dataclass(frozen=True)
class Domain:
    """What any participant knows of the task."""

    classes: Classes
    encoder: Encoder | None
    _sample: Tensor

    @property
    def features(self) -> Sequence[str]:
        """The inputs' names, for a table."""
        return self.encoder.features if self.encoder else ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._sample.shape[1:])

    @cached_property
    def extent(self) -> tuple[float, float, float]:
        """The smallest, the largest and the median input."""
        return self._sample.min().item(), self._sample.max().item(), self._sample.median().item()


@dataclass(frozen=True)
class Sites:
    """Who collected each example, where the data says so."""

    ids: tuple[Id, ...]
    train: Array
    test: Array  # -1 where a test file does not say


@dataclass(frozen=True)
class Cells:
    """The values behind inputs that were scaled or encoded by all training rows, so that a part can fit its own."""

    train: Columns
    test: Columns


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Examples
    test: Examples
    classes: Classes
    sites: Sites | None = None
    groups: Array | None = None  # training rows with the same number must stay together
    trusted: Array | None = None  # the training rows that came from a trusted file
    encoder: Encoder | None = None  # from a table's columns to the inputs
    cells: Cells | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.train.x.shape[1:])

    @cached_property
    def domain(self) -> Domain:
        return Domain(self.classes, self.encoder, self.train.x[:: len(self.train) // 1000 + 1])

    @cached_property
    def as_floats(self) -> "Dataset":
        if self.train.x.is_floating_point():
            return self
        return replace(
            self, train=Examples(self.train.x.float(), self.train.y), test=Examples(self.test.x.float(), self.test.y)
        )

    @cached_property
    def digest(self) -> str:
        sites = [self.sites.train, self.sites.test] if self.sites else []
        named = self.shape, len(self.train), self.classes, self.sites and self.sites.ids, self.encoder
        content = hashlib.sha256(repr(named).encode())
        for array in (self.train.x, self.train.y, self.test.x, self.test.y, self.groups, self.trusted, *sites):
            content.update(b"none" if array is None else np.ascontiguousarray(array).data)
        return content.hexdigest()


class Data(Component):
    kind: ClassVar[str] = "data"

    @abstractmethod
    def load(self) -> Dataset: ...

    def word_vectors(self) -> Tensor | None:
        """For text: a row for each token."""
        return None

    def new_rows(self, path: Path, encoder: Encoder | None) -> Tensor:
        """A file of further rows in this data's form, as the model's inputs. They need no label."""
        raise InputError(f"{path} should be an npz file with an array x, since the model was not trained on a table")

    @classmethod
    def resolve(cls, value: Any) -> Self:
        from .own import from_python

        return super().resolve(from_python(value))

    @classmethod
    def adopt(cls, target: Any, keys: Table) -> Any:
        from .own import OwnData

        return OwnData.around(target, keys)


def test_rows(strata: Array) -> Array:
    """A mask of a fifth of each stratum. It belongs to the data, so it is the same for every seed."""
    order = Key(0).at("test set").numpy().permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    taken = np.floor(np.arange(len(strata) + 1) * TEST_SHARE + 0.5)
    mask = np.empty(len(strata), bool)
    mask[order] = np.diff(taken) > 0
    return mask


def split(examples: Examples) -> tuple[Examples, Examples]:
    """Training and test examples, with the classes in the same proportions."""
    held_out = test_rows(examples.y.numpy())
    return examples.take(np.flatnonzero(~held_out)), examples.take(np.flatnonzero(held_out))
