"""What an attacker knows, and the classes to derive an attack from."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from torch import Tensor

from fedproof.core.component import Component
from fedproof.core.errors import NotApplicable
from fedproof.core.keys import Key
from fedproof.core.records import Knowledge
from fedproof.core.settings import Table, Window
from fedproof.core.updates import Updates
from fedproof.data import Examples
from fedproof.data.clients import Clients
from fedproof.data.dataset import Domain, Label
from fedproof.kernels.jit import Array
from fedproof.rules.pipeline import Stages
from fedproof.training.layout import Layout, Weights

from .rehearsal import Rehearsal
from .workbench import Workbench


@dataclass(frozen=True)
class Coalition:
    """The size of an attack in the whole federation."""

    attackers: int
    clients: int
    domain: Domain


@dataclass(frozen=True)
class Insight:
    """What full knowledge adds."""

    everyone: Updates  # as they would be if nobody crafted any
    benign: Updates | None  # None in a round of attackers alone
    bench: Workbench  # with the data of all clients


@dataclass(frozen=True)
class AttackerView:
    """All that an attack knows in a round."""

    own: Updates  # what its clients in this round would have sent honestly
    coalition: Coalition
    key: Key
    insight: Insight | None  # None unless the attack declares full knowledge
    rule: Rehearsal  # with full knowledge the server's own, and otherwise only its settings
    model: Weights  # that its clients received
    bench: Workbench
    state: dict[str, Any]  # whatever the attack puts here lasts until its next round
    layout: Layout  # of the model

    @property
    def benign(self) -> Updates:
        """The best sample of honest updates that is to be had."""
        return self.insight.benign if self.insight and self.insight.benign else self.own

    @property
    def everyone(self) -> Updates:
        """All the updates that it knows of, as they would be with no attack."""
        return self.insight.everyone if self.insight else self.own

    def outcome_of(self, sent: Tensor) -> Tensor:
        """The aggregate that it expects if its clients send this vector, or these rows."""
        return self.rule(self.round_with(sent))

    def round_with(self, sent: Tensor) -> Updates:
        count = self.own.n if self.insight and self.insight.benign else stand_ins(self.coalition, self.own.n)
        ids = self.own.ids[:count] if self.insight and self.insight.benign else -1 - np.arange(count)
        return self.benign.joined_by(sent[:count] if sent.ndim > 1 else sent, ids, self.own.sizes[:count])


def stand_ins(coalition: Coalition, seen: int) -> int:
    """How many attackers keep their true share beside the few honest updates that they see."""
    return min(seen, max(1, round(seen * coalition.attackers / max(1, coalition.clients - coalition.attackers))))


def last_step(model: Weights, state: dict[str, Any]) -> Tensor | None:
    """How the model has changed since the last call with this state."""
    before, state["last model"] = state.get("last model"), model.parameters.clone()
    return None if before is None else model.parameters - before


@dataclass(frozen=True)
class PoisonerView:
    """All that an attack on data knows, beside the examples."""

    coalition: Coalition
    key: Key
    bench: Workbench
    owners: Array  # for each example, which of the attackers holds it, counted from 0


class Attack(Component):
    kind: ClassVar[str] = "attack"

    rounds: Window | None = None
    """The first and last round of the attack, counted from 1. Left out: all."""

    @property
    def first_round(self) -> int:
        return self.rounds[0] if self.rounds else 1

    @property
    def knows(self) -> Knowledge:
        """Attacks are comparable only where this is the same."""
        return "partial"

    @property
    def victim(self) -> Label | None:
        """The class that it tries to harm."""
        return None

    def is_active(self, round_number: int) -> bool:
        return self.first_round <= round_number and (self.rounds is None or round_number <= self.rounds[1])

    def aimed_at(self, target: Label) -> Self:
        """With this class as its target, if it needs one and was given none."""
        return self

    @classmethod
    def adopt(cls, target: Any, keys: Table) -> Any:
        from .own import FunctionAttack

        return FunctionAttack.around(target, keys) if callable(target) else super().adopt(target, keys)

    def check_start(self, rounds: int) -> None:
        if self.first_round > rounds:
            raise NotApplicable(f"{self.name} would start in round {self.first_round}, but there are only {rounds}")


class ClientAttack(Attack):
    """An attack by some of the clients."""

    needs_data: ClassVar[bool] = False  # so fake clients can't mount it alone

    clients: Clients = 0.2
    """The attackers: how many or what share, or a list of ids."""
    placement: Literal["random", "degree", "network-size", "pagerank", "clustering", "holders"] = "random"
    """How they are chosen: at random, by their place in a gossip's graph, or among the holders of the target class."""
    view: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of a gossip's graph that is explored to choose them."""
    sybils: Annotated[int, Field(ge=0, le=10**6)] = 0
    """Fake clients that join them, in a star. They have no data, and clone what real attackers trained, if any."""

    def check(self, coalition: Coalition) -> None:
        """Raise NotApplicable if, at this size, the attack would be no attack."""


class DataAttack(ClientAttack):
    """Trains on data that it poisons once. Implement `poison`."""

    needs_data: ClassVar[bool] = True
    is_costly: ClassVar[bool] = False  # so a study poisons once for all rules

    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of each attacker's examples that is poisoned."""
    boost: Annotated[float, Field(gt=0, le=1e30)] = 1.0
    """What the attackers' updates are multiplied by."""
    epochs: Annotated[int, Field(ge=1, le=10**4)] | None = None
    """The attackers' passes over their data in a round. Left out: they train as long as anybody."""

    @abstractmethod
    def poison(self, examples: Examples, view: PoisonerView) -> Examples: ...

    def frozen(self, model: Weights, state: dict[str, Any]) -> Tensor | None:
        """The coordinates that its clients leave alone in this round."""
        return None

    def probe(self, test: Examples, domain: Domain) -> Examples | None:
        """Inputs with the labels that the attack wants for them. Accuracy on these is its success."""
        return None


class UpdateAttack(ClientAttack):
    """Replaces its clients' updates. Implement `craft`."""

    @abstractmethod
    def craft(self, view: AttackerView) -> Tensor:
        """One vector that all attackers send, or a row for each."""

    def craft_buffers(self, honest: Tensor) -> Tensor:
        """Their changes to running statistics, a row for each."""
        return honest


class InformedAttack(UpdateAttack):
    """An attack built on the statistics of honest updates."""

    knowledge: Literal["full", "partial"] = "full"
    """Whether it sees every update and the server's state, or only its own clients' updates."""
    assumes: Stages | None = None
    """The rule that it tries its updates on, if it tries any. Left out: the server's."""

    @property
    def knows(self) -> Knowledge:
        return self.knowledge

    def need_a_spread(self, coalition: Coalition) -> None:
        if self.knowledge == "partial" and coalition.attackers == 1:
            raise NotApplicable(
                f"{self.name} with partial knowledge can't estimate a spread from one attacker, so it would"
                " send its honest update; use more attackers or full knowledge"
            )
