"""Whom a server asks in each round."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from fedproof.core.component import Component
from fedproof.core.errors import InputError, NotApplicable
from fedproof.core.keys import Key
from fedproof.core.settings import Count, Rounds
from fedproof.core.state import Stateful
from fedproof.core.updates import Updates
from fedproof.data.dataset import Label
from fedproof.kernels.jit import Array
from fedproof.training.contribution import Contributions
from fedproof.training.layout import Weights


class Selector(Stateful):
    """A selection during one run. This one is uniform."""

    def __init__(self, members: Array, count: int) -> None:
        self.members, self.count = members, count

    def draw(self, model: Weights, number: int, key: Key) -> Array:
        # In random order even when all take part: a row's place must not hint at who attacks.
        return key.numpy().choice(self.members, self.count, replace=False, p=self.chances(model, number))

    def chances(self, model: Weights, number: int) -> Array | None:
        return None

    def learn(self, sent: Weights, silent: Array, updates: Updates) -> None:
        """What a real server knows after a round: who was asked and did not deliver, and what the others sent."""


class Selection(Component):
    kind: ClassVar[str] = "selection"

    @property
    def victim(self) -> Label | None:
        """The class that it protects."""
        return None

    def aimed_at(self, target: Label) -> Self:
        """With this class as its target, if it needs one and was given none."""
        return self

    def check_start(self, rounds: int) -> None:
        """Raise NotApplicable if it would never act."""

    @abstractmethod
    def start(self, members: Array, count: int, clients: int, ranking: Callable[[], Contributions]) -> Selector:
        """`ranking` is by the server's trusted examples of the protected class."""


class Uniform(Selection):
    """Every client is as likely to be asked."""

    name: ClassVar[str] = "uniform"

    def start(self, members: Array, count: int, clients: int, ranking: Callable[[], Contributions]) -> Selector:
        return Selector(members, count)


class UpSampling(Selection):
    """Ask more often the clients that do most for a target class (Severi et al., 2022).

    A client that failed to deliver when it was last asked is passed over, until it delivers again.
    """

    name: ClassVar[str] = "upsampling"

    target: Label | None = None
    """The class to protect, of which the server needs trusted examples. Left out: the partition's, or the first."""
    sees: Literal["updates", "aggregates"] = "updates"
    """Single updates, or only their sum, as under secure aggregation."""
    after: Rounds | None = None
    """Rounds of uniform selection first. Left out: 15, or 30 with aggregates."""
    favoured: Count | None = None
    """How many clients are favoured. Left out: a tenth."""
    factor: Annotated[float, Field(gt=1)] = 2.0
    """How many times an equal chance each of them gets."""

    @property
    def victim(self) -> Label | None:
        return self.target

    @property
    def waiting(self) -> int:
        return (15 if self.sees == "updates" else 30) if self.after is None else self.after

    def aimed_at(self, target: Label) -> Self:
        return self.but(target=target) if self.target is None else self

    def check_start(self, rounds: int) -> None:
        if self.waiting >= rounds:
            raise NotApplicable(f"would start in round {self.waiting + 1}, but there are only {rounds}", "after")

    def start(self, members: Array, count: int, clients: int, ranking: Callable[[], Contributions]) -> Selector:
        favoured = self.favoured or max(1, len(members) // 10)
        if count >= len(members):
            raise InputError("would have no effect, since every client is asked; set topology.per_round")
        if self.factor * favoured >= len(members):
            raise InputError(f"factor times favoured should be less than the {len(members)} clients")
        return _Favouring(self.but(favoured=favoured), ranking(), members, count, clients)


class _Favouring(Selector):
    kept = ("_ranking", "_delivers")

    def __init__(self, settings: UpSampling, ranking: Contributions, members: Array, count: int, clients: int) -> None:
        super().__init__(members, count)
        self._settings, self._ranking, self._delivers = settings, ranking, np.ones(clients, bool)

    def chances(self, model: Weights, number: int) -> Array | None:
        self._ranking.see_model(model)
        if number <= self._settings.waiting:
            return None
        favoured = np.isin(self.members, self._ranking.best(self._settings.favoured or 0, self._delivers))
        each = self._settings.factor / len(self.members)
        return np.where(favoured, each, (1 - each * favoured.sum()) / (~favoured).sum())

    def learn(self, sent: Weights, silent: Array, updates: Updates) -> None:
        self._delivers[silent], self._delivers[updates.ids] = False, True
        if self._settings.sees == "updates":
            self._ranking.see_updates(sent, updates)
        else:
            self._ranking.see_senders(sent, updates.ids)
