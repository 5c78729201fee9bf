"""The component that decides who trains what, and when."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from fedproof.attacks import Attack
from fedproof.core.component import Component
from fedproof.rules import Pipeline
from fedproof.training.layout import Weights

from .stages import Federation, Turn


class Topology(Component):
    kind: ClassVar[str] = "topology"
    default_name: ClassVar[str | None] = "star"
    one_at_a_time: ClassVar[bool] = False  # the server never has two updates of the same model

    @abstractmethod
    def updates_a_round(self, clients: int) -> int:
        """How many updates reach a server in a round."""

    def models_at_once(self, clients: int) -> int:
        """How many clients train together, and so the n that a rule sees."""
        return 1 if self.one_at_a_time else self.updates_a_round(clients)

    def admit(self, defence: Pipeline, attacks: Sequence[Attack]) -> None:
        """Raise NotApplicable if the rule or an attack makes no sense here."""

    def check(self, federation: Federation) -> None:
        """Raise InputError if the settings can't work for this federation."""

    @abstractmethod
    def play(self, federation: Federation, model: Weights) -> Iterator[Turn]: ...
