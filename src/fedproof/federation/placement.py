"""Which peers an attacker takes over, by their place in the graph (Yar et al., 2023)."""

from collections import deque
from importlib import import_module
from typing import Any

import numpy as np

from fedproof.core.keys import Key
from fedproof.kernels.jit import Array

_DEPTH = 3


def ranked(edges: Array, order: Array, placement: str, view: float, key: Key) -> Array:
    """The clients that the attacker can see, best first. Ties keep the random `order`."""
    nx: Any = import_module("networkx")  # late, since few runs need it

    graph: Any = nx.empty_graph(order.tolist(), nx.DiGraph)
    graph.add_edges_from(edges.tolist())
    if view < 1:
        graph = graph.subgraph(_explored(graph.to_undirected(), order, max(1, round(view * len(order))), key))
    plain: Any = nx.Graph(graph)
    scores: Any = {
        "random": lambda: dict.fromkeys(graph, 0),
        "degree": lambda: dict(graph.out_degree),
        "network-size": lambda: {n: d - 2 * nx.triangles(plain, n) / max(d, 1) for n, d in plain.degree},
        "pagerank": lambda: nx.pagerank(graph.reverse()),  # a node counts by those who learn from it
        "clustering": lambda: nx.clustering(plain),
    }[placement]()
    seen = order[np.isin(order, list(scores))]
    return seen[np.argsort([-round(scores[node], 12) for node in seen.tolist()], kind="stable")]


def _explored(graph: Any, order: Array, count: int, key: Key) -> list[int]:
    """Breadth first from random nodes, keeping a node at depth h with chance 0.5 ** h."""
    random, kept = key.numpy(), dict[int, None]()
    for start in order.tolist():
        waiting = deque([(start, 0)])
        while waiting and len(kept) < count:
            node, depth = waiting.popleft()
            if node not in kept and random.random() < 0.5**depth:
                kept[node] = None
                waiting += [(other, depth + 1) for other in random.permutation(list(graph[node])).tolist()] * (
                    depth < _DEPTH
                )
    return list(kept)
