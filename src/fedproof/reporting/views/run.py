"""One run."""

from typing import Any

from fedproof.core.records import Evidence, Outcome, Robustness

from .. import graph
from ..figures import SHARE, Charts, Line, charts
from ..tables import Figure, Table
from ..words import counted, percent, points
from .base import MAX_COLUMNS, View

_VISITS = 60  # of a relay that a chart can show


class RunView(View):
    summary: Outcome

    def answer(self) -> list[str]:
        return describe(self.summary)

    def table(self) -> Table:
        pairs = zip(self.summary.classes, self.summary.class_accuracy, strict=True)
        return Table(
            "Test accuracy by class (%)", ["class", "accuracy"], [[name, Figure(value)] for name, value in pairs]
        )

    def page_tables(self) -> list[Table]:
        outcome = self.summary
        if outcome.clients > MAX_COLUMNS:
            return []
        row = [Figure(value) for value in outcome.client_accuracy]
        return [Table("Accuracy on each client's own test examples (%)", list(map(str, outcome.ids)), [row])]

    def rows(self) -> list[dict[str, Any]]:
        nested = ("command", "names", "identification", "validation_scores")
        plain = {key: value for key, value in self.summary if not isinstance(value, list) and key not in nested}
        by_class = zip(self.summary.classes, self.summary.class_accuracy, strict=True)
        return [plain | {f"accuracy[{name}]": value for name, value in by_class}]

    def plots(self) -> list[Charts]:
        outcome, evidence = self.summary, self.study.runs[0].evidence()
        names = {
            "accuracy": "accuracy",
            "target_accuracy": f"accuracy on class {outcome.target}",
            "attack_success": "attack success",
        }
        rounds, lines = [point.round for point in outcome.curve], {}
        for key, name in names.items():
            if getattr(outcome, key) is not None:
                lines[name] = Line(rounds, [getattr(point, key) for point in outcome.curve])
        plots = [charts({"": lines}, "round", y_label=SHARE), *handovers(outcome, evidence)]
        if search := outcome.identification:
            rounds = list(range(1, len(search.found) + 1))
            lines = {"found": Line(rounds, search.found), "by chance": Line(rounds, [search.by_chance] * len(rounds))}
            plots.append(
                charts(
                    {f"Holders among the attacker's first {search.holders} choices": lines}, "round", y_label="clients"
                )
            )
        if "edges" in evidence and outcome.clients <= graph.MAX_NODES:
            errors = [None if accuracy is None else 1 - accuracy for accuracy in outcome.client_accuracy]
            meaning = (
                "Attack success at each peer"
                if outcome.client_attack_success
                else "Each peer's error on its own test examples"
            )
            plots.append(graph.coloured(outcome, evidence["edges"], outcome.client_attack_success or errors, meaning))
        return plots


def describe(outcome: Outcome) -> list[str]:
    rounds, f = outcome.curve[-1].round, "" if outcome.f is None else f" (f = {outcome.f})"
    start = "The run diverged. " if outcome.status == "diverged" else ""
    setting = (
        f"The rule was {outcome.rule}{f}"
        if outcome.topology in ("star", "gossip")
        else f"The topology was {outcome.topology}"
    )
    attackers = f"{len(outcome.attackers) or 'none'} of {counted(outcome.clients, 'client')}"
    lines = [
        f"{start}Accuracy is {percent(outcome.accuracy)} after {counted(rounds, 'round')}.",
        f"{setting}, and {attackers} {'attacked' if outcome.attackers else 'cheated'}.",
    ]
    if outcome.metric != "accuracy":
        lines.append(f"Its {outcome.metric} is {percent(outcome.score)}.")
    if outcome.robust_accuracy:
        lines += _robustness(outcome.robust_accuracy)
    if outcome.target_accuracy is not None:
        lines.append(f"On class {outcome.target} it is {percent(outcome.target_accuracy)}.")
    if outcome.attack_success is not None:
        clean = (
            ""
            if outcome.clean_attack_success is None
            else f", against {percent(outcome.clean_attack_success)} for a clean model"
        )
        lines.append(f"The backdoor works on {percent(outcome.attack_success)} of triggered inputs{clean}.")
    if search := outcome.identification:
        lines.append(
            f"The eavesdropper found {search.found[-1]} of the {search.holders} holders, where chance gives"
            f" {search.by_chance:.1f}. Seeing each of them once takes about"
            f" {counted(round(search.rounds_to_see_all), 'round')}."
        )
    if outcome.updates_lost:
        lines.append(f"The network lost {counted(outcome.updates_lost, 'message')}.")
    if (outcome.islands or 1) > 1:
        lines.append(f"The graph falls into {outcome.islands} parts, which learn nothing from each other.")
    if outcome.rounds_over_f:
        lines.append(f"There were more than f attackers in {counted(outcome.rounds_over_f, 'round')}.")
    if outcome.updates_dropped:
        lines.append(f"Screening dropped {counted(outcome.updates_dropped, 'update')} for holding impossible values.")
    if outcome.rounds_skipped:
        effect = "a peer trained alone" if outcome.topology == "gossip" else "the model stayed as it was"
        lines.append(f"{counted(outcome.rounds_skipped, 'time')}, too few updates were left for the rule and {effect}.")
    return lines


def _robustness(found: Robustness) -> list[str]:
    lines = [
        f"With inputs changed by up to {found.epsilon:g}, {percent(found.worst)} of {found.examples:,} test examples"
        f" survive every attack. Plain PGD leaves {percent(found.pgd)}, PGD with restarts {percent(found.restarts)},"
        f" FGSM {percent(found.fgsm)}, the margin attack {percent(found.margin)} and transfer"
        f" {percent(found.transfer)}."
    ]
    if found.masked:
        flat = f", and {percent(found.vanishing)} of the right answers have no gradient" * (found.vanishing > 0)
        lines.append(
            f"The robustness is masked: plain PGD overstates it by at least {points(found.pgd - found.worst)}{flat}."
            " The true figure may be lower than even the worst here."
        )
    return lines


def handovers(outcome: Outcome, evidence: Evidence) -> list[Charts]:
    """A relay's loss through its first visits."""
    if "arrival_loss" not in evidence:
        return []
    clients, arriving, leaving = (
        evidence[name].ravel()[:_VISITS].tolist() for name in ("ids", "arrival_loss", "leaving_loss")
    )
    lines: dict[str, Line] = {}
    for client in dict.fromkeys(clients):
        visits = [visit for visit, visitor in enumerate(clients) if visitor == client]
        x = [place for visit in visits for place in (visit, visit + 1, float("nan"))]
        y = [loss for visit in visits for loss in (arriving[visit], leaving[visit], float("nan"))]
        lines[f"at client {outcome.ids[client]}"] = Line(x, y)
    caption = "Each client's own loss, from the model's arrival to its leaving"
    return [charts({caption: lines}, "visits", y_label="training loss")] if len(lines) <= 12 else []
