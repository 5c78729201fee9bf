"""Who learns from whom among peers. An edge from u to v carries u's model to v."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fedproof.core.component import Adopted, Component
from fedproof.core.errors import InputError, blamed_on, describe
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.core.settings import Count, Share, Table
from fedproof.data.clients import numbers_of
from fedproof.kernels.jit import Array

if TYPE_CHECKING:
    import networkx

_NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]\d+)?")


class Graph(Component):
    kind: ClassVar[str] = "graph"
    default_name: ClassVar[str | None] = "edges"

    @abstractmethod
    def edges(self, ids: Sequence[Id], key: Key) -> Array:
        """(edges, 2) client numbers, with both directions of an undirected edge."""

    @classmethod
    def adopt(cls, target: Any, keys: Table) -> Any:
        return Edges(pairs=target, **keys) if isinstance(target, list | tuple) else OwnGraph.around(target, keys)


class _Generated(Graph):
    @abstractmethod
    def generate(self, nx: Any, nodes: int, seed: int) -> "networkx.Graph[int]": ...

    def edges(self, ids: Sequence[Id], key: Key) -> Array:
        import networkx

        try:
            return _both_ways(np.array(self.generate(networkx, len(ids), key.value % 2**32).edges))
        except networkx.NetworkXException as error:
            raise InputError(f"{self.caption()} can't be built on {len(ids)} clients ({error})") from error


class WattsStrogatz(_Generated):
    """A connected small world: a ring of near neighbours, with some edges moved at random."""

    name: ClassVar[str] = "watts-strogatz"

    degree: Count | None = None
    """Neighbours on the ring; an even number. Left out: 12, or about a third of the clients if that is less."""
    rewiring: Share = 0.5
    """The chance that an edge is moved."""

    def generate(self, nx: Any, nodes: int, seed: int) -> "networkx.Graph[int]":
        if self.degree and self.degree % 2:
            raise InputError(f"should be even, not {self.degree}", "degree")
        return nx.connected_watts_strogatz_graph(
            nodes, self.degree or min(12, max(2, nodes // 6 * 2)), self.rewiring, seed=seed
        )


class ErdosRenyi(_Generated):
    """Each two clients are joined by chance. It may be disconnected."""

    name: ClassVar[str] = "erdos-renyi"

    p: Share = 0.1
    """The chance of an edge."""

    def generate(self, nx: Any, nodes: int, seed: int) -> "networkx.Graph[int]":
        return nx.fast_gnp_random_graph(nodes, self.p, seed)


class BarabasiAlbert(_Generated):
    """Each new client prefers to join those with many edges, which makes hubs."""

    name: ClassVar[str] = "barabasi-albert"

    m: Count | None = None
    """Edges for each new client. Left out: 12, or a fifth of the clients if that is less."""

    def generate(self, nx: Any, nodes: int, seed: int) -> "networkx.Graph[int]":
        return nx.barabasi_albert_graph(nodes, self.m or min(12, max(1, nodes // 5)), seed)


class Ring(_Generated):
    """Each client has two neighbours."""

    name: ClassVar[str] = "ring"

    def generate(self, nx: Any, nodes: int, seed: int) -> "networkx.Graph[int]":
        return nx.cycle_graph(nodes)


class Complete(Graph):
    """Everybody is everybody's neighbour."""

    name: ClassVar[str] = "complete"

    def edges(self, ids: Sequence[Id], key: Key) -> Array:
        if len(ids) > 5000:
            raise InputError(f"a complete graph takes at most 5,000 clients, not {len(ids):,}")
        return np.argwhere(~np.eye(len(ids), dtype=bool))


class Edges(Graph):
    """Your own edges between client ids. In Python, a NetworkX graph also serves."""

    name: ClassVar[str] = "edges"

    pairs: tuple[tuple[Id, Id], ...] | None = None
    """The edges, as in [[0, 1], [1, 2]] ..."""
    path: str | None = None
    """... or a text file with two ids on each line."""
    directed: bool = False
    """Whether models flow only from the first to the second."""

    def edges(self, ids: Sequence[Id], key: Key) -> Array:
        if (self.pairs is None) == (self.path is None):
            raise InputError("give either `pairs` or `path`")
        edges = numbers_of([end for pair in self.pairs or self._read(ids) for end in pair], ids).reshape(-1, 2)
        return _tidy(edges) if self.directed else _both_ways(edges)

    def _read(self, ids: Sequence[Id]) -> list[list[str]]:
        try:
            lines = Path(self.path).expanduser().read_text("utf-8-sig").splitlines() if self.path else []
        except (OSError, UnicodeError) as error:
            raise InputError(f"can't read {self.path} ({describe(error)})") from error
        known, pairs = {str(client).casefold() for client in ids}, list[list[str]]()
        for number, line in enumerate(lines, 1):
            text = line.partition("#")[0].removesuffix("{}").strip(" \t,;")  # NetworkX ends each line with {}
            cells = [cell.strip('" ') for cell in re.split(r"[,;\t]" if re.search(r"[,;\t]", text) else r" +", text)]
            if text and (pairs or cells[0].casefold() in known or _NUMBER.fullmatch(cells[0])):  # skips a header
                if len(cells) != 2:
                    problem = f"should hold two client ids and no weight, not {line!r:.80}"
                    raise InputError(f"{self.path}, line {number}: {problem}")
                if isinstance(ids[0], int):  # NumPy saves whole numbers as 1.0e+00
                    cells = [f"{float(cell):.15g}" if _NUMBER.fullmatch(cell) else cell for cell in cells]
                pairs.append(cells)
        if not pairs and self.path:
            raise InputError(f"{self.path} holds no edge between known clients, such as {ids[0]!r}")
        return pairs


class OwnGraph(Adopted, Graph):
    """A NetworkX graph on the clients' ids, or a function that returns one and may ask for `clients` and `seed`."""

    def edges(self, ids: Sequence[Id], key: Key) -> Array:
        graph = self.call(clients=len(ids), seed=key.value % 2**32) if callable(self.target) else self.target
        if not hasattr(graph, "is_directed"):
            raise InputError(f"should be the name of a graph, a list of pairs or a NetworkX graph, not {graph!r:.80}")
        with blamed_on("nodes"):
            numbers_of(list(graph), ids)
        return Edges(pairs=list(graph.edges()), directed=graph.is_directed()).edges(ids, key)


def _tidy(edges: Array) -> Array:
    edges = edges.reshape(-1, 2).astype(np.int64)
    return np.unique(edges[edges[:, 0] != edges[:, 1]], axis=0)


def _both_ways(edges: Array) -> Array:
    return _tidy(np.concatenate([edges.reshape(-1, 2), edges.reshape(-1, 2)[:, ::-1]]))
