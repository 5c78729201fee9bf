"""What an attacker knows, and the classes to derive an attack from."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field
from torch import Tensor

from fedproof.core.component import Component
from fedproof.core.errors import InputError, NotApplicable
from fedproof.core.keys import Key
from fedproof.core.settings import Count
from fedproof.core.updates import Updates
from fedproof.data import Examples
from fedproof.data.clients import Clients
from fedproof.data.dataset import Classes


def _ordered(window: tuple[int, int]) -> tuple[int, int]:
    if window[0] > window[1]:
        raise InputError(f"should be [first, last], but {window[0]} comes after {window[1]}")
    return window


@dataclass(frozen=True)
class Coalition:
    """The size of an attack in the whole federation."""

    attackers: int
    clients: int
    classes: Classes


@dataclass(frozen=True)
class Insight:
    """What full knowledge adds."""

    everyone: Updates  # as they would be if nobody crafted any
    benign: Updates | None  # None in a round of attackers alone
    aggregate: Callable[[Updates], Tensor]  # the server's real defence, to try updates on
    f: int


@dataclass(frozen=True)
class AttackerView:
    """All that an attack knows in a round."""

    own: Updates  # what its clients in this round would have sent honestly
    coalition: Coalition
    key: Key
    insight: Insight | None  # None unless the attack declares full knowledge

    @property
    def benign(self) -> Updates:
        """The best sample of honest updates that is to be had."""
        return self.insight.benign if self.insight and self.insight.benign else self.own

    @property
    def everyone(self) -> Updates:
        """All the updates that it knows of, as they would be with no attack."""
        return self.insight.everyone if self.insight else self.own


@dataclass(frozen=True)
class PoisonerView:
    """All that an attack on data knows, beside the examples."""

    coalition: Coalition
    key: Key
    input_gradients: Callable[[Examples], Tensor]  # of the loss of a model trained on the attackers' clean data


class Attack(Component):
    kind: ClassVar[str] = "attack"

    clients: Clients = 0.2
    """The attackers: how many or what share, drawn at random, or a list of ids."""
    rounds: Annotated[tuple[Count, Count], AfterValidator(_ordered)] | None = None
    """The first and last round of the attack, counted from 1. Left out: all."""

    def is_active(self, round_number: int) -> bool:
        return self.rounds is None or self.rounds[0] <= round_number <= self.rounds[1]

    def check(self, coalition: Coalition) -> None:
        """Raise NotApplicable if, at this size, the attack would be no attack."""


class DataAttack(Attack):
    """Trains honestly, on data that it poisons once. Implement `poison`."""

    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of each attacker's examples that is poisoned."""

    @abstractmethod
    def poison(self, examples: Examples, view: PoisonerView) -> Examples: ...


class UpdateAttack(Attack):
    """Replaces its clients' updates. Implement `craft`."""

    @property
    def sees_everything(self) -> bool:
        return False

    @abstractmethod
    def craft(self, view: AttackerView) -> Tensor:
        """One vector that all attackers send, or a row for each."""


class InformedAttack(UpdateAttack):
    """An attack built on the statistics of honest updates."""

    knowledge: Literal["full", "partial"] = "full"
    """Whether it sees every update and the server's rule, or only its own clients' updates."""

    @property
    def sees_everything(self) -> bool:
        return self.knowledge == "full"

    def need_a_spread(self, coalition: Coalition) -> None:
        if self.knowledge == "partial" and coalition.attackers == 1:
            raise NotApplicable(
                f"{self.name} with partial knowledge can't estimate a spread from one attacker, so it would"
                " send its honest update; use more attackers or full knowledge"
            )
