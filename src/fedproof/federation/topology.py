"""The component that decides who trains what, and when."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from fedproof.core.component import Component
from fedproof.training.layout import Weights

from .stages import Federation, Round


class Topology(Component):
    kind: ClassVar[str] = "topology"
    default_name: ClassVar[str | None] = "star"

    @abstractmethod
    def updates_a_round(self, clients: int) -> int:
        """The n that the rule will see."""

    def check(self, clients: int, rounds: int) -> None:
        """Raise InputError if the settings can't work with this many clients and rounds."""

    @abstractmethod
    def play(self, federation: Federation, model: Weights) -> Iterator[Round]: ...
