"""A data set as one run has it: divided among the server and the clients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedproof.core.errors import blamed_on
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.kernels.jit import Array

from .dataset import Dataset, Examples
from .holdout import Holdout
from .partitions import Holdings, Partition


@dataclass(frozen=True)
class HeldOut:
    """Examples that nobody trains on. Each belongs to a client too, so that clients can be scored on their own."""

    examples: Examples
    owners: Array  # -1 for nobody's

    def take(self, rows: Array) -> "HeldOut":
        return HeldOut(self.examples.take(rows), self.owners[rows])


@dataclass(frozen=True)
class Population:
    ids: Sequence[Id]
    train: Examples
    holdings: Holdings  # the clients' rows of `train`
    trusted: Array  # the server's rows of `train`
    validation_rows: Array
    validation: HeldOut
    test: HeldOut

    @classmethod
    def of(cls, dataset: Dataset, holdout: Holdout, partition: Partition, key: Key) -> "Population":
        with blamed_on("holdout"):
            split = holdout.split(dataset, key.at("holdout"))
        with blamed_on("partition"):
            holdings = partition.divide(dataset, split.clients, key.at("partition"))
        validation, sites = dataset.train.take(split.validation), partition.sites_of(dataset)
        if sites:
            owners = [sites.train[split.validation], sites.test]
        else:
            owners = [_like_their_own(part, dataset.train, holdings, key) for part in (validation, dataset.test)]
        ids = sites.ids if sites else partition.names or range(len(holdings))
        held_out = HeldOut(validation, owners[0]), HeldOut(dataset.test, owners[1])
        return cls(ids, dataset.train, holdings, split.trusted, split.validation, *held_out)

    def with_fakes(self, count: int) -> "Population":
        """With further clients that hold nothing."""
        if not count:
            return self
        named = not isinstance(self.ids, range)
        ids = (*self.ids, *(f"sybil {n + 1}" for n in range(count))) if named else range(len(self.ids) + count)
        return replace(
            self, ids=ids, holdings=Holdings(self.holdings.rows, np.pad(self.holdings.edges, (0, count), "edge"))
        )

    def held_by(self, client: int) -> Examples:
        return self.train.take(self.holdings[client])

    def changed(self, changes: Sequence[tuple[Array, Callable[[Examples], Examples]]]) -> "Population":
        """With each function applied to all that its clients own, held out or not."""
        if not changes:
            return self
        train_owners = np.full(len(self.train), -1)
        train_owners[self.holdings.rows] = self.holdings.owners
        parts = []
        for part in (HeldOut(self.train, train_owners), self.validation, self.test):
            x, y = part.examples.x.clone(), part.examples.y.clone()
            for clients, change in changes:
                if len(rows := np.flatnonzero(np.isin(part.owners, clients))):
                    changed = change(Examples(x[rows], y[rows]))
                    x[rows], y[rows] = changed.x, changed.y
            parts.append(HeldOut(Examples(x, y), part.owners))
        return replace(self, train=parts[0].examples, validation=parts[1], test=parts[2])


def _like_their_own(held_out: Examples, train: Examples, holdings: Holdings, key: Key) -> Array:
    """Deal each class to the clients in the proportions in which they hold it."""
    random, labels, held_labels = key.at("held out").numpy(), train.y.numpy()[holdings.rows], held_out.y.numpy()
    owners = np.full(len(held_out), -1)
    for label in np.unique(held_labels):
        rows, holders = random.permutation(np.flatnonzero(held_labels == label)), holdings.owners[labels == label]
        if len(holders):
            owners[rows] = holders[((np.arange(len(rows)) + random.random()) * len(holders) / len(rows)).astype(int)]
    return owners
