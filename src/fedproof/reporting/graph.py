"""A gossip's graph, coloured by a share for each peer."""

from typing import Any

import numpy as np

from fedproof.core.records import Outcome
from fedproof.kernels.jit import Array

from .figures import Chart, Charts

MAX_NODES, _NAMED = 400, 80


def coloured(outcome: Outcome, edges: Array, shares: list[float | None], meaning: str) -> Charts:
    import networkx
    from matplotlib.collections import LineCollection
    from matplotlib.ticker import PercentFormatter

    graph: networkx.Graph[int] = networkx.empty_graph(outcome.clients)
    graph.add_edges_from(edges.tolist())
    places = np.array(list(networkx.spring_layout(graph, seed=0).values()))
    values, attacking = np.array(shares, float), np.isin(list(map(str, outcome.ids)), list(map(str, outcome.attackers)))

    def draw(figure: Any) -> None:
        axes = figure.add_axes((0, 0, 0.88, 1))
        axes.set_axis_off()
        axes.add_collection(
            LineCollection(
                list(places[np.unique(np.sort(edges, axis=1), axis=0)]), colors="#c8cdd3", linewidths=0.5, zorder=1
            )
        )
        size = 170 if outcome.clients <= _NAMED else 40
        for chosen, marker in [(attacking, "s"), (~attacking, "o")]:
            dots = axes.scatter(
                *places[chosen].T,
                size,
                values[chosen],
                marker=marker,
                cmap="OrRd",
                vmin=0,
                vmax=1,
                edgecolors="#1b222a",
                linewidths=2 if marker == "s" else 0.5,
                zorder=2,
            )
        for client, place, value in zip(outcome.ids, places, values, strict=True) if outcome.clients <= _NAMED else ():
            axes.annotate(
                str(client), place, ha="center", va="center", size=6, color="white" if value > 0.6 else "black"
            )
        figure.colorbar(dots, figure.add_axes((0.89, 0.2, 0.02, 0.6)), format=PercentFormatter(1, decimals=0))

    return Charts([Chart(f"{meaning}{'. Squares are attackers.' * bool(attacking.any())}", (6.6, 5), draw)], {})
