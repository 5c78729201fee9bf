"""Ways to divide examples among clients."""

import heapq
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from fedproof.core.component import Component
from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.core.settings import Count, Positive, Share
from fedproof.kernels.jit import Array

from .dataset import Dataset, Label, Sites


@dataclass(frozen=True)
class Holdings:
    """Who holds what: client c has rows[edges[c]:edges[c + 1]] of the training data."""

    rows: Array
    edges: Array

    @classmethod
    def of(cls, rows: Array, owners: Array, clients: int) -> "Holdings":
        edges = np.concatenate([[0], np.bincount(owners, minlength=clients).cumsum()])
        return cls(rows[np.argsort(owners, kind="stable")], edges)

    @classmethod
    def of_one(cls, rows: Array) -> "Holdings":
        return cls(rows, np.array([0, len(rows)]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, client: int) -> Array:
        return self.rows[self.edges[client] : self.edges[client + 1]]

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.edges)

    @cached_property
    def owners(self) -> Array:
        """The client of each of `rows`."""
        return np.arange(len(self)).repeat(self.sizes)


class Partition(Component):
    """Gives no example to two clients, and every client at least one example."""

    kind: ClassVar[str] = "partition"
    default_name: ClassVar[str | None] = "iid"

    @property
    def victim(self) -> Label | None:
        """The class that it makes rare."""
        return None

    @property
    def names(self) -> tuple[Id, ...] | None:
        """Of the clients that it makes up."""
        return None

    @abstractmethod
    def divide(self, dataset: Dataset, rows: Array, key: Key) -> Holdings: ...

    def sites_of(self, dataset: Dataset) -> Sites | None:
        """The data's own sites, if they are the clients."""
        return None


class Natural(Partition):
    """The data's own sites are the clients, and keep their names."""

    name: ClassVar[str] = "natural"

    def divide(self, dataset: Dataset, rows: Array, key: Key) -> Holdings:
        sites = self.sites_of(dataset)
        holdings = Holdings.of(rows, sites.train[rows], len(sites.ids))
        if not holdings.sizes.all():
            site = sites.ids[holdings.sizes.argmin()]
            raise InputError(f"site {site!r} has no rows left to train on; make the sets in `holdout` smaller")
        return holdings

    def sites_of(self, dataset: Dataset) -> Sites:
        if dataset.sites is None:
            raise InputError("the data names no sites; give it a `client` column or a file for each, or use iid")
        return dataset.sites


class Drawn(Partition):
    """A partition that is made at random. Implement `owners`."""

    clients: Count = 20
    """The number of clients."""

    @abstractmethod
    def owners(self, labels: Array, classes: int, random: Generator) -> Array:
        """The client that each example goes to."""

    def divide(self, dataset: Dataset, rows: Array, key: Key) -> Holdings:
        if self.clients > len(rows):
            raise InputError(
                f"{self.clients:,} clients need an example each, but there are {len(rows):,} after the test,"
                " validation and trusted sets are held out; use fewer clients",
                "clients",
            )
        random = key.numpy()
        rows = random.permutation(rows)
        owners = self.owners(dataset.train.y.numpy()[rows], len(dataset.classes), random)
        return Holdings.of(rows, _none_empty(owners, self.clients), self.clients)


class IID(Drawn):
    """Equal shares, drawn at random."""

    name: ClassVar[str] = "iid"

    size: Count | None = None
    """Examples for each client; the rest go unused. Left out: all are used."""

    def divide(self, dataset: Dataset, rows: Array, key: Key) -> Holdings:
        if self.size:
            if (wanted := self.size * self.clients) > len(rows):
                raise InputError(f"the clients would need {wanted:,} examples, but there are {len(rows):,}", "size")
            rows = key.at("used").numpy().choice(rows, wanted, replace=False)
        return super().divide(dataset, rows, key)

    def owners(self, labels: Array, classes: int, random: Generator) -> Array:
        return np.arange(len(labels)) % self.clients


class Dirichlet(Drawn):
    """Divide each class among the clients in proportions drawn from a Dirichlet distribution."""

    name: ClassVar[str] = "dirichlet"

    alpha: Positive = 1.0
    """Small values give each class to few clients; large ones approach iid."""
    sizes: Annotated[float, Field(ge=1, le=1e6)] = 1.0
    """Makes clients unequal beyond that: the last gets about this many times as many examples as the first."""

    def owners(self, labels: Array, classes: int, random: Generator) -> Array:
        owners, appetites = np.empty(len(labels), np.int64), np.geomspace(1, self.sizes, self.clients)
        for label in range(classes):
            members = np.flatnonzero(labels == label)
            places = (np.arange(len(members)) + random.random()) / max(len(members), 1)
            order = random.permutation(self.clients)  # so that rounding favours nobody
            owners[members] = order[np.searchsorted(self._proportions(appetites[order], random).cumsum()[:-1], places)]
        return owners

    def _proportions(self, appetites: Array, random: Generator) -> Array:
        # Gamma(a) = Gamma(a + 1) * U^(1/a). In logarithms this survives an alpha at which every draw is 0.
        alpha = min(max(self.alpha, 1e-100), 1e100)
        logs = np.log(random.gamma(alpha + 1, size=self.clients)) - random.exponential(size=self.clients) / alpha
        weights = np.exp(logs - logs.max()) * appetites
        return weights / weights.sum()


class LabelGroups(Drawn):
    """One group of clients for each class, which gets more than its share of that class (Fang et al., 2020).

    With fewer clients than classes, each client is a group and the classes take turns.
    """

    name: ClassVar[str] = "label-groups"

    bias: Share = 0.5
    """The chance that an example goes to its own class's group. 1 / classes is iid."""

    def owners(self, labels: Array, classes: int, random: Generator) -> Array:
        groups, count = min(classes, self.clients), len(labels)
        elsewhere = random.integers(1, max(groups, 2), count)
        group = (labels + np.where(random.random(count) < self.bias, 0, elsewhere)) % groups
        members = (self.clients - group + groups - 1) // groups
        return random.permutation(self.clients)[group + groups * random.integers(members)]


class Shards(Drawn):
    """Sort by class, cut into equal shards and deal a few to each client (McMahan et al., 2017)."""

    name: ClassVar[str] = "shards"

    per_client: Count = 2
    """Shards for each client, and so about the number of classes it sees."""

    def owners(self, labels: Array, classes: int, random: Generator) -> Array:
        shards = min(self.clients * self.per_client, len(labels))
        owner_of_shard = random.permutation(shards) % self.clients
        rank = np.argsort(np.argsort(labels, kind="stable"))
        return owner_of_shard[rank * shards // len(labels)]


def _none_empty(owners: Array, clients: int) -> Array:
    """Give each empty client one example from whoever has most."""
    holdings = Holdings.of(np.arange(len(owners)), owners, clients)
    donors = [(-size, client) for client, size in enumerate(holdings.sizes.tolist()) if size > 1]
    heapq.heapify(donors)
    for empty in np.flatnonzero(holdings.sizes == 0):
        negative_size, donor = donors[0]
        owners[holdings[donor][-negative_size - 1]] = empty
        heapq.heapreplace(donors, (negative_size + 1, donor))
    return owners
