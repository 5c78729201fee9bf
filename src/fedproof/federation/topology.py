"""The component that decides who trains what, and when."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from fedproof.attacks import Attack
from fedproof.core.component import Component
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.kernels.jit import Array
from fedproof.rules import Pipeline
from fedproof.training.layout import Weights

from .stages import Federation, Turn


class Topology(Component):
    kind: ClassVar[str] = "topology"
    default_name: ClassVar[str | None] = "star"
    one_at_a_time: ClassVar[bool] = False  # the server never has two updates of the same model
    among_peers: ClassVar[bool] = False  # each has a rule, and knows its own update
    selects: ClassVar[bool] = False  # so it can take a `selection`

    @abstractmethod
    def updates_a_round(self, clients: int) -> int:
        """How many updates reach a server in a round."""

    def models_at_once(self, clients: int) -> int:
        """How many clients train together."""
        return 1 if self.one_at_a_time else self.updates_a_round(clients)

    def edges(self, ids: Sequence[Id], members: Array, key: Key) -> Array | None:
        """Who sends a model to whom, if clients talk to each other."""
        return None

    def rule_sizes(self, members: Array, edges: Array | None) -> set[int]:
        """Every n that a rule is set up for."""
        return {self.models_at_once(len(members))}

    def admit(self, defence: Pipeline, attacks: Sequence[Attack]) -> None:
        """Raise NotApplicable if the rule or an attack makes no sense here."""

    def check(self, federation: Federation) -> None:
        """Raise InputError if the settings can't work for this federation."""

    def gone(self, federation: Federation) -> Array:
        """A mask of the clients that are no longer there when the run ends."""
        return np.zeros(len(federation.ids), bool)

    @abstractmethod
    def play(self, federation: Federation, model: Weights, done: int = 0) -> Iterator[Turn]:
        """The rounds after `done`. Whatever else lasts between them goes into `federation.memory`."""
