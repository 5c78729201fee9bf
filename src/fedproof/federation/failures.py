"""Faults in the network that carries peers' models."""

from collections.abc import Sequence

import numpy as np

from fedproof.core.errors import blamed_on
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.core.settings import Settings, Share, Window
from fedproof.data.clients import Clients, choose
from fedproof.kernels.jit import Array


class Failures(Settings):
    """Faults of a gossip's communication graph. A node that is down neither trains, sends, receives nor relays."""

    links: Share = 0.0
    """The chance that a link is down in a round."""
    nodes: Share = 0.0
    """The chance that a node is down in a round."""
    crashed: Clients = 0
    """Nodes that are down in every round: how many or what share, drawn at random, or a list of ids."""
    split: Clients = 0
    """Nodes that a partition cuts off from the rest, in the same forms."""
    rounds: Window | None = None
    """The first and last round of all these faults, counted from 1. Left out: all."""


class Outages:
    """The faults of one run."""

    def __init__(self, failures: Failures, ids: Sequence[Id], edges: Array, links: Array | None, key: Key) -> None:
        self._failures, self._edges, self._links, self._key = failures, edges, links, key
        self.edges = len(edges)
        with blamed_on("failures"):
            chosen = choose([failures.crashed, failures.split], ids, key.numpy().permutation(len(ids)))
        self._crashed, self._cut_off = (np.bincount(numbers, minlength=len(ids)) > 0 for numbers in chosen)
        wires = edges if links is None else links
        pairs = np.sort(wires, axis=1)  # both ways fail as one
        self._link_of = np.unique(pairs, axis=0, return_inverse=True)[1].ravel()

    def at(self, number: int) -> tuple[Array, Array]:
        """A mask of the nodes that are up, and the edges of the learning graph that work."""
        failures, wires = self._failures, self._edges if self._links is None else self._links
        up, working = np.ones(len(self._crashed), bool), np.ones(len(wires), bool)
        if self._failing(number):
            random = self._key.at(number).numpy()
            up = ~self._crashed & (random.random(len(up)) >= failures.nodes)
            working = (random.random(len(wires)) >= failures.links)[self._link_of] & up[wires].all(axis=1)
            working &= self._cut_off[wires[:, 0]] == self._cut_off[wires[:, 1]]
        if self._links is None:
            return up, wires[working]
        island = islands(wires[working], len(up))  # a model may take any path that is left
        return up, self._edges[island[self._edges[:, 0]] == island[self._edges[:, 1]]]

    def crashed_in(self, number: int) -> Array:
        return self._crashed & self._failing(number)

    def _failing(self, number: int) -> bool:
        window = self._failures.rounds
        return window is None or window[0] <= number <= window[1]


def islands(edges: Array, nodes: int) -> Array:
    """For each node, the number of its connected component."""
    from scipy.sparse import coo_array, csgraph

    return csgraph.connected_components(
        coo_array((np.ones(len(edges)), tuple(edges.T)), (nodes, nodes)), directed=False
    )[1]
