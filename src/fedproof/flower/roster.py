"""Who the nodes of a real federation are, and which of them are still asked."""

from collections.abc import Iterable
from logging import INFO, WARNING

import numpy as np
from flwr.common import log

from fedproof.core.state import Stateful
from fedproof.kernels.jit import Array

from .settings import Deployment


class Roster(Stateful):
    """Flower's ids change when a node registers again, so its record goes by its place among the `names`."""

    kept = ("names", "sizes", "quarantined")

    def __init__(self, settings: Deployment) -> None:
        self._settings, self._places = settings, dict[int, int]()
        self.names: list[str] = []
        self.sizes: list[float] = []
        self.quarantined: dict[int, str] = {}  # by place, with the reason

    def __len__(self) -> int:
        return len(self.names)

    def enrol(self, registered: dict[int, str]) -> None:
        """Give new nodes a place. A name that is taken does not give one node another's record."""
        given, sizes, new = self._settings.names, self._settings.sizes, registered.keys() - self._places.keys()
        for node in sorted(new, key=lambda node: (given.get(node, registered[node]), node)):
            name = given.get(node) or "".join(filter(str.isprintable, registered[node]))[:80] or str(node)
            taken = {*(self.names[place] for place in self._places.values()), *given.values()}
            name = f"{name} ({node})" if node not in given and name in taken else name
            if name not in self.names:
                self.names.append(name)
                self.sizes.append(1)
            self._places[node] = self.names.index(name)
            if sizes:
                if not (declared := sizes.get(name) or sizes.get(node)):
                    log(WARNING, "`sizes` lacks %s, so it counts as the smallest", name)
                self.sizes[self._places[node]] = declared or min(sizes.values())

    def places_of(self, nodes: Iterable[int]) -> Array:
        return np.array([self._places[node] for node in nodes], np.int64)

    def place_of(self, node: int) -> int:
        return self._places[node]

    def name_of(self, node: int) -> str:
        return self.names[self._places[node]] if node in self._places else str(node)

    def size_of(self, node: int) -> float:
        return self.sizes[self._places[node]]

    def admitted(self, nodes: list[int]) -> list[int]:
        """In the order of their places."""
        return sorted((node for node in nodes if self._places[node] not in self.quarantined), key=self.place_of)

    def quarantine(self, place: int, reason: str) -> None:
        self.quarantined[place] = reason
        log(INFO, "%s is quarantined: %s", self.names[place], reason)

    def readmit(self, online: list[int]) -> None:
        """Quarantine ends if the operator turns it off, or if the rule could not work without those nodes."""
        enough = len(self.admitted(online)) >= self._settings.fewest_nodes
        if self.quarantined and not (self._settings.quarantine and enough):
            log(WARNING, "Quarantine ends for %s.", ", ".join(self.names[place] for place in self.quarantined))
            self.quarantined = {}
