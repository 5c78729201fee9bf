"""Parties before and after alignment."""

from typing import Any

from fedproof.core.summaries import Harmony

from ..tables import Figure, Table
from ..words import counted, joined, percent
from .base import View

_COMPARED = ["before", "after", "excluded", "median", "krum", "alone"]


class HarmonyView(View):
    summary: Harmony

    def answer(self) -> list[str]:
        parties = self.summary.clients
        mapped, divergent = [party for party in parties if party.map], [party for party in parties if party.divergent]
        if mapped:
            names = joined([str(party.id) for party in mapped]) if len(mapped) <= 6 else counted(len(mapped), "client")
            lines = [
                f"Aligning {names} takes accuracy from {percent(self.summary.before)} to {percent(self.summary.after)}."
            ]
        else:
            lines = [
                f"Nothing was changed: {'no map helped on validation data' if divergent else 'no party diverges'}."
            ]
        for party in divergent[:12]:
            change = f"{percent(party.before)} to {percent(party.after)}"
            result = f"With the {party.map} map: {change} on {counted(party.examples, 'test example')}."
            unmapped = "It is the reference." if party.id in self.summary.reference else "No map was kept."
            lines.append(f"At {party.id}, {party.reason}. {result if party.map else unmapped}")
        if len(divergent) == len(parties):
            lines.append("Every party differs from the median, so the one nearest to it served as the reference.")
        return lines

    def method(self) -> list[str]:
        return [
            "Excluded: training without the divergent parties. Median, krum: those rules, with no maps."
            " Alone: each party's own model. Maps were chosen on validation data, so test accuracy can also fall.",
            *super().method(),
        ]

    def table(self) -> Table:
        rows: list[list[str | Figure]] = [
            [
                str(party.id),
                party.map or ("none kept" if party.divergent else ""),
                str(party.examples),
                *(Figure(getattr(party, run), labels={"run": run}) for run in _COMPARED),
            ]
            for party in self.summary.clients
        ]
        return Table("Accuracy on each party's own test examples (%)", ["party", "map", "examples", *_COMPARED], rows)

    def page_tables(self) -> list[Table]:
        parties = self.summary.clients
        rows: list[list[str | Figure]] = [
            [str(party.id), *(Figure(value, labels={"run": f"all by {name}"}) for name, value in party.tried.items())]
            for party in parties
        ]
        tried = Table("With each map on all divergent parties, kept or not (%)", ["party", *parties[0].tried], rows)
        return [self.table(), tried] if parties[0].tried else [self.table()]

    def rows(self) -> list[dict[str, Any]]:
        return [party.model_dump(exclude={"tried"}) | party.tried for party in self.summary.clients]
