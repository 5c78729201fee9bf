"""Verdicts on clients, and their evidence."""

from typing import Any

import numpy as np

from fedproof.core.summaries import ClientVerdict, Diagnosis

from ..figures import Charts
from ..tables import Figure, Grid, Table
from ..words import counted, joined, percent, points
from .base import MAX_COLUMNS, View, outcomes
from .run import handovers

_ORDER = ["suspect", "different", "unknown", "ok"]
_LISTED, _GRIDS = 30, 9


class DiagnosisView(View):
    summary: Diagnosis

    def answer(self) -> list[str]:
        diagnosis, suspects = self.summary, self._with("suspect")
        if suspects:
            lines = [f"{_named(suspects)} {'is a suspect' if len(suspects) == 1 else 'are suspects'}."]
        else:
            unjudged = len(self._with("unknown")) == len(diagnosis.clients)
            lines = ["The evidence is too thin to judge any client." if unjudged else "No client is a suspect."]
        if different := self._with("different"):
            lines.append(f"{_named(different)}: other inputs, but no sign of cheating. `fedproof harmonize` may help.")
        if unknown := self._with("unknown"):
            lines.append(f"{_named(unknown)} could not be judged.")
        for jump in diagnosis.jumps[:6]:
            lines.append(
                f"The loss jumps from {jump.before:.2f} to {jump.after:.2f} between {jump.source} and {jump.target}."
            )
        for rerun in diagnosis.reruns:
            pairs = ", and ".join(f"{a} with {b}" for a, b in rerun.swapped) or "no two classes"
            lines.append(f"With {rerun.last} last, the model confuses {pairs}.")
        if (without := diagnosis.accuracy_without_suspects) is not None and diagnosis.accuracy is not None:
            change = f"{'gains' if without >= diagnosis.accuracy else 'loses'} {points(without - diagnosis.accuracy)}"
            lines.append(
                f"Training without the suspects {change}: {percent(without)} against {percent(diagnosis.accuracy)}."
            )
        elif suspects and len(self.cells) == 1:
            lines.append(
                "To see what training without the suspects would gain, diagnose the spec rather than a folder."
            )
        return lines

    def method(self) -> list[str]:
        caveat = (
            "A suspect's labels disagree with the server's trusted set. Evidence alone can't tell poisoning from"
            " experts who honestly draw a class boundary differently, or from a mistake in the label codes:"
            " ask before you exclude."
        )
        return [caveat] * any(client.classes for client in self.summary.clients) + super().method()

    def table(self) -> Table:
        shown = self._sorted[: max(_LISTED, len(self._sorted) - len(self._with("ok")))]
        rows = [[str(client.id), client.verdict, client.reason] for client in shown]
        rows += [["", "ok", f"{len(self._sorted) - len(shown):,} more"]] * (len(shown) < len(self._sorted))
        return Table("Verdicts", ["client", "verdict", "reason"], rows, prose=True)

    def page_tables(self) -> list[Table]:
        def number(value: float | None) -> str:
            return "" if value is None else f"{value:.2f}"

        columns = ["client", "verdict", "crossing", "offset", "influence", "AUROR", "FLDetector", "reason"]
        rows = [
            [
                str(c.id),
                c.verdict,
                *map(number, (c.crossing, c.offset, c.influence)),
                "removes" * bool(c.auror),
                "removes" * bool(c.fldetector),
                c.reason,
            ]
            for c in self._sorted[:1000]
        ]
        note = (
            "Crossing is how far two classes are pulled towards each other's labels; honest ones stay near or below 0."
            " Offset is how far its inputs lie from the median client's, in standard deviations. Influence is what the"
            " rule gave it, where 1 is an equal share. AUROR and FLDetector are published baselines."
        )
        runs = [
            [cell[0].labels["run"], Figure(outcomes(cell)[0].accuracy, labels=cell[0].labels)] for cell in self.cells
        ]
        return [
            Table("Verdicts", columns, rows, note, prose=True),
            *[Table("Test accuracy (%)", ["run", "accuracy"], runs)] * bool(runs),
        ]

    def grids(self) -> list[Grid]:
        evidence, classes = (
            self.study.runs[0].evidence(),
            self.summary.classes or next((o.classes for o in outcomes(self.study.runs)), []),
        )
        if "pull" not in evidence or len(classes) > MAX_COLUMNS:
            return []
        grids = []
        for client in self._with("suspect")[: _GRIDS - 1] + self._with("ok")[:1]:
            number = self.summary.clients.index(client)
            counts = evidence["confusion"][number]  # which is the plainer picture, where there is one
            pull = (
                counts / counts.sum(axis=1, keepdims=True).clip(1)
                if counts.any()
                else evidence["pull"][:, number].sum(axis=0)
            )
            scaled = np.nan_to_num(pull / (np.abs(pull).max() or 1))
            grids.append(Grid(f"Client {client.id}: {client.verdict}", classes, scaled.tolist()))
        return grids

    def rows(self) -> list[dict[str, Any]]:
        return [dict(client) | {"classes": " ".join(client.classes)} for client in self.summary.clients]

    def plots(self) -> list[Charts]:
        if not self.cells:
            return []
        return handovers(outcomes(self.study.runs)[0], self.study.runs[0].evidence()) + super().plots()

    @property
    def _sorted(self) -> list[ClientVerdict]:
        return sorted(self.summary.clients, key=lambda client: _ORDER.index(client.verdict))

    def _with(self, verdict: str) -> list[ClientVerdict]:
        return [client for client in self.summary.clients if client.verdict == verdict]


def _named(clients: list[ClientVerdict]) -> str:
    if len(clients) > 8:
        return counted(len(clients), "client")
    return f"Client{'s' * (len(clients) > 1)} {joined([str(client.id) for client in clients])}"
