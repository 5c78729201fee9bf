"""Labelled examples in memory, and the component that supplies them."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from fedproof.core.component import Component
from fedproof.core.keys import Key
from fedproof.core.settings import Table
from fedproof.kernels.jit import Array

TEST_SHARE = 0.2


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


@dataclass(frozen=True)
class Dataset:
    train: Examples
    test: Examples
    class_names: tuple[str, ...]

    @property
    def classes(self) -> int:
        return len(self.class_names)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.train.x.shape[1:])

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(repr((self.shape, len(self.train), self.class_names)).encode())
        for tensor in (self.train.x, self.train.y, self.test.x, self.test.y):
            content.update(tensor.contiguous().numpy().data)
        return content.hexdigest()


class Data(Component):
    kind: ClassVar[str] = "data"

    @abstractmethod
    def load(self) -> Dataset: ...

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
