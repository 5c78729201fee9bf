"""A real federation, live or finished."""

from collections import defaultdict
from typing import Any

from fedproof.core.summaries import Federated

from ..figures import TRUSTED, Charts, Line, charts
from ..tables import Figure, Table
from ..words import counted, percent
from .base import View


class FederatedView(View):
    summary: Federated

    def answer(self) -> list[str]:
        found, f = self.summary, "" if self.summary.f is None else f" (f = {self.summary.f})"
        lines = [
            f"{counted(len(found.nodes), 'node')}, after round {found.rounds:,} of {found.rounds_planned:,}.",
            f"The rule is {found.rule}{f}, and nodes count {'by declared size' if found.by_size else 'equally'}.",
        ]
        if found.trusted_accuracy:
            lines.append(
                f"Accuracy on the server's trusted examples is {percent([*found.trusted_accuracy.values()][-1])}."
            )
        if found.rounds_skipped:
            lines.append(f"{counted(found.rounds_skipped, 'time')}, the model stayed as it was.")
        lines += [f"{node.name} is quarantined: {node.quarantined}." for node in found.nodes if node.quarantined]
        return [*lines, "`fedproof diagnose` on this folder says who cheats."]

    def table(self) -> Table:
        rules = list(self.summary.nodes[0].turned_down) if self.summary.nodes else []
        rows: list[list[str | Figure]] = [
            [
                *map(str, (node.name, node.replies, node.dropped)),
                "" if node.influence is None else percent(node.influence),
                *(Figure(node.turned_down[rule], bad=True) for rule in rules),
            ]
            for node in self.summary.nodes
        ]
        note = "Influence is the mean share that the rule gave a node, in the rounds where its update was not dropped."
        note += (
            " A shadow rule's column is how often (%) it would have given a node under a quarter of an equal share."
            * bool(rules)
        )
        return Table(
            "Nodes",
            ["node", "replies", "dropped", "influence when heard", *(f"turned down by {rule}" for rule in rules)],
            rows or [[""] * 4],
            note,
        )

    def terminal_tables(self) -> list[Table]:
        rounds = defaultdict(list)
        for incident in self.summary.incidents:
            rounds[incident.node, incident.problem].append(incident.round)
        rows = [[node, str(len(when)), str(when[-1]), problem] for (node, problem), when in list(rounds.items())[-200:]]
        return [
            self.table(),
            *[Table("Incidents", ["node", "times", "last round", "problem"], rows, prose=True)] * bool(rows),
        ]

    def page_tables(self) -> list[Table]:
        return self.terminal_tables()

    def rows(self) -> list[dict[str, Any]]:
        return [
            node.model_dump(exclude={"turned_down"})
            | {f"turned_down[{rule}]": share for rule, share in node.turned_down.items()}
            for node in self.summary.nodes
        ]

    def plots(self) -> list[Charts]:
        curve = self.summary.trusted_accuracy
        return [charts({"": {"": Line(list(curve), list(curve.values()))}}, "round", y_label=TRUSTED)] if curve else []
