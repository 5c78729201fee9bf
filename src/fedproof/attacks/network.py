"""Attackers who control no client, only the wire (Severi et al., 2022)."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator
from torch import Tensor

from fedproof.core.errors import InputError, blamed_on
from fedproof.core.keys import Key
from fedproof.core.records import Knowledge
from fedproof.core.settings import Count, Positive, Rounds
from fedproof.core.state import Stateful
from fedproof.core.updates import Updates
from fedproof.data.clients import Clients, Selection, count_of
from fedproof.data.dataset import Label
from fedproof.kernels.jit import Array
from fedproof.training.contribution import Contributions
from fedproof.training.layout import Weights

from .base import Attack


@dataclass(frozen=True)
class WireView:
    """All that a network attacker knows before the first round."""

    reach: Array  # a mask of the clients whose traffic it can see and touch
    choose: Callable[[Selection], Array]  # some of those, at random or as listed
    ranking: Callable[[], Contributions]  # by its own examples of the target class


class Tap(Stateful):
    """A network attack during one run."""

    def blocks(self, model: Weights, number: int) -> Array:
        """The clients to cut off in this round. `model` is the global one, which any participant knows."""
        return np.empty(0, np.int64)

    def overhear(self, model: Weights, senders: Array, updates: Updates | None) -> None:
        """`updates` is None if traffic is encrypted."""

    def substitutes(self, updates: Updates, active: bool) -> dict[int, Tensor]:
        """By row, what to deliver instead."""
        return {}

    def suspects(self, count: int) -> Array | None:
        """Whom it takes for the holders of its target class, if it looks for them."""
        return None


class NetworkAttack(Attack):
    """Implement `tap`."""

    @property
    def knows(self) -> Knowledge:
        return "network"

    @property
    def reads_updates(self) -> bool:
        return False

    @property
    def ranks_clients(self) -> bool:
        """If so, it gets examples of its target class to rank them by."""
        return False

    @property
    def blocks_the_model(self) -> bool:
        return False

    def reach(self, holders: Array, key: Key) -> Array:
        """Where it sits in the network. `holders` is for setting that up, and the attack itself never sees it."""
        return np.ones(len(holders), bool)

    @abstractmethod
    def tap(self, view: WireView) -> Tap: ...


class _Drop(NetworkAttack):
    drop: Clients = 0.1
    """The clients to cut off: how many, or what share."""
    direction: Literal["up", "down"] = "up"
    """Whether their updates are lost, or the model on its way to them, so that they do not train."""

    @property
    def blocks_the_model(self) -> bool:
        return self.direction == "down"


class RandomDrop(_Drop):
    """Cut off some clients that are drawn at random, or listed."""

    name: ClassVar[str] = "random-drop"

    def tap(self, view: WireView) -> Tap:
        with blamed_on("drop"):
            return _Blockade(view.choose(self.drop))


class _DropForClass(_Drop):
    target: Label | None = None
    """The class to harm. Left out: a rare-class partition's, or else the first."""

    @model_validator(mode="after")
    def _counted(self) -> Self:
        if isinstance(self.drop, tuple):
            raise InputError("should be a count or a share; to list the clients, use random-drop", "drop")
        return self

    @property
    def victim(self) -> Label | None:
        return self.target

    def aimed_at(self, target: Label) -> Self:
        return self.but(target=target) if self.target is None else self


class OracleDrop(_DropForClass):
    """Cut off clients that really hold the target class. It is a baseline: no real attacker knows them."""

    name: ClassVar[str] = "oracle-drop"

    def reach(self, holders: Array, key: Key) -> Array:
        return holders

    def tap(self, view: WireView) -> Tap:
        with blamed_on("drop"):
            if (count := count_of(self.drop, len(view.reach))) > view.reach.sum():
                raise InputError(f"{count} clients are more than the {view.reach.sum()} that hold the class")
            return _Blockade(view.choose(count))


class TargetedDrop(_DropForClass):
    """Watch which clients lower the loss on a few examples of a target class, and cut off those that do so most."""

    name: ClassVar[str] = "targeted-drop"

    sees: Literal["plain", "encrypted", "limited"] = "plain"
    """Each update; only who sent one; or only who did among the `visible` clients."""
    after: Rounds | None = None
    """Rounds of watching before it drops. Left out: 15 with plain traffic, and otherwise 30."""
    visible: Count | None = None
    """With "limited", how many clients it can see. Left out: half."""
    alpha: Positive | None = None
    """With "limited", the Dirichlet weight of a holder among the visible; other clients have 1. Left out: 1."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.sees != "limited" and (self.visible or self.alpha):
            raise InputError('`visible` and `alpha` need sees = "limited"')
        return self

    @property
    def ranks_clients(self) -> bool:
        return True

    @property
    def reads_updates(self) -> bool:
        return self.sees == "plain"

    @property
    def first_round(self) -> int:
        return max(super().first_round, 1 + ((15 if self.reads_updates else 30) if self.after is None else self.after))

    def reach(self, holders: Array, key: Key) -> Array:
        if self.sees != "limited":
            return super().reach(holders, key)
        with blamed_on("visible"):
            count, random = count_of(self.visible or 0.5, len(holders)), key.numpy()
        weights = random.gamma(np.where(holders, self.alpha or 1, 1)) + 1e-300
        return np.isin(np.arange(len(holders)), random.choice(len(holders), count, False, weights / weights.sum()))

    def tap(self, view: WireView) -> Tap:
        with blamed_on("drop"):
            count = count_of(self.drop, len(view.reach))
        return _Hunt(view.ranking(), view.reach, count)


class Replay(NetworkAttack):
    """Record some clients' first update, or among peers their first model, and deliver it in place of later ones."""

    name: ClassVar[str] = "replay"

    clients: Clients = 0.2
    """The victims, who are honest: how many or what share, drawn at random, or a list of ids."""

    def tap(self, view: WireView) -> Tap:
        with blamed_on("clients"):
            return _Recorder(view.choose(self.clients))


@dataclass(frozen=True)
class _Blockade(Tap):
    victims: Array

    def blocks(self, model: Weights, number: int) -> Array:
        return self.victims


@dataclass(frozen=True)
class _Hunt(Tap):
    kept = ("ranking",)

    ranking: Contributions
    reach: Array
    count: int

    def blocks(self, model: Weights, number: int) -> Array:
        self.ranking.see_model(model)
        return self.ranking.best(self.count, self.reach)

    def overhear(self, model: Weights, senders: Array, updates: Updates | None) -> None:
        if updates:
            self.ranking.see_updates(model, updates)
        else:
            self.ranking.see_senders(model, senders)

    def suspects(self, count: int) -> Array:
        return self.ranking.best(count, self.reach)


class _Recorder(Tap):
    kept = ("_recorded",)

    def __init__(self, victims: Array) -> None:
        self._victims, self._recorded = victims, dict[int, Tensor]()

    def substitutes(self, updates: Updates, active: bool) -> dict[int, Tensor]:
        rows = {row: int(updates.ids[row]) for row in np.flatnonzero(np.isin(updates.ids, self._victims)).tolist()}
        for row, client in rows.items():
            if client not in self._recorded:
                self._recorded[client] = updates.take(np.array([row])).matrix[0]
        return {row: self._recorded[client] for row, client in rows.items() if active}
