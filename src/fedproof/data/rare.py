"""A class that few clients hold."""

from typing import Annotated, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from fedproof.core.errors import InputError, blamed_on
from fedproof.core.keys import Key
from fedproof.core.settings import Count, Positive
from fedproof.kernels.jit import Array

from .dataset import Dataset, Label
from .partitions import Holdings, Partition


class RareClass(Partition):
    """Only a few clients hold the target class; the other classes are mixed at random (Severi et al., 2022)."""

    name: ClassVar[str] = "rare-class"

    clients: Count = 100
    """The number of clients."""
    target: Label = 0
    """The rare class."""
    holders: Count = 15
    """How many clients hold it."""
    share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of a holder's examples that are of that class."""
    size: Count | None = None
    """Examples for each client; the rest go unused. Left out: all are used, and holders differ in size from others."""
    alpha: Positive = 1.0
    """The Dirichlet parameter of each client's mix of the other classes."""

    @property
    def victim(self) -> Label:
        return self.target

    def divide(self, dataset: Dataset, rows: Array, key: Key) -> Holdings:
        with blamed_on("target"):
            (target,) = dataset.classes.numbers_of([self.target])
        if self.holders >= self.clients:
            raise InputError(f"should be fewer than the {self.clients} clients", "holders")
        random = key.numpy()
        rows = random.permutation(rows)
        labels = dataset.train.y.numpy()[rows]
        rare, common = rows[labels == target], rows[labels != target]
        of_rare, of_common = self._quotas(len(rare), len(common))
        places, owners = self._mix(labels[labels != target], of_common, random)
        owners = np.concatenate([np.arange(self.holders).repeat(of_rare), owners])
        return Holdings.of(
            np.concatenate([rare[: of_rare.sum()], common[places]]),
            random.permutation(self.clients)[owners],
            self.clients,
        )

    def _quotas(self, rare: int, common: int) -> tuple[Array, Array]:
        """Examples of the target class for each holder, and of other classes for each client, holders first."""
        rest = self.clients - self.holders
        if self.size:
            of_rare = np.full(self.holders, max(1, round(self.share * self.size)))
            of_common = np.append(self.size - of_rare, np.full(rest, self.size))
        else:
            of_rare = _evenly(rare, self.holders)
            beside = np.round(of_rare * (1 - self.share) / self.share).astype(np.int64)
            of_common = np.append(beside, _evenly(max(common - beside.sum(), rest), rest))
        if not 0 < of_rare.min() <= of_rare.sum() <= rare or of_common.sum() > common:
            wanted = f"{max(of_rare.sum(), self.holders):,} examples of the target class and {of_common.sum():,} others"
            raise InputError(
                f"this needs {wanted}, but there are {rare:,} and {common:,}; change size, share or holders"
            )
        return of_rare, of_common

    def _mix(self, labels: Array, quotas: Array, random: Generator) -> tuple[Array, Array]:
        """Places in `labels` and their owners. Each client draws by its own taste from what is left."""
        classes, left = np.unique(labels, return_counts=True)
        counts = np.zeros((len(quotas), len(classes)), np.int64)
        for client in random.permutation(len(quotas)):
            taste = random.gamma(self.alpha, size=len(classes)) + 1e-12
            while wanted := quotas[client] - counts[client].sum():
                drawn = np.minimum(random.multinomial(wanted, taste * left / (taste @ left)), left)
                counts[client] += drawn
                left -= drawn
        places = [
            np.flatnonzero(labels == label)[:count] for label, count in zip(classes, counts.sum(axis=0), strict=True)
        ]
        return np.concatenate(places), np.tile(np.arange(len(quotas)), len(classes)).repeat(counts.T.ravel())


def _evenly(total: int, parts: int) -> Array:
    return np.diff(np.arange(parts + 1) * total // parts)
