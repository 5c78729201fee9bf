"""Which rule holds."""

from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from typing import Any

from fedproof.core.records import Run
from fedproof.core.summaries import HOLDS_WITHIN, AuditSummary, SiteScore, Standing

from ..figures import Charts, Line, charts
from ..tables import Figure, Table
from ..words import counted, joined, percent, points, title
from .base import View, curve
from .extras import ACCURACY, extras_in, masking


class AuditView(View):
    summary: AuditSummary

    def answer(self) -> list[str]:
        headline, *details = self._findings()
        if self.study.spec.get("partition", {}).get("name") != "proxy":
            return [headline, *details]
        caveat = "These sites are made of one site's data, so they differ less than real ones. Try shadow mode next."
        return [f"On a proxy: {headline}", caveat, *details]

    def _findings(self) -> list[str]:
        audit = self.summary
        if audit.baseline < audit.baseline_needed:
            return [
                "No rule is recommended: the clean baseline did not learn.",
                f"FedAvg with no attack reached {percent(audit.baseline)}, and {percent(audit.baseline_needed)} is"
                " needed to be clearly better than guessing the commonest class. Change training.lr or raise rounds,"
                " and audit again.",
            ]
        if audit.recommended_with_trusted_data is None:
            cause = "none learned even without an attack" if audit.ranking else "none finished a run under attack"
            return [f"No rule is recommended: {cause}."]
        standings = {standing.rule: standing for standing in audit.ranking}
        overall, plain = standings[audit.recommended_with_trusted_data], standings.get(audit.recommended or "")
        lines = [self._headline(overall, plain), f"FedAvg with no attack reaches {percent(audit.baseline)}."]
        if plain:
            lines.append(f"Without trusted data on the server: {self._verdict(plain, audit.tied)}")
        if overall.needs_trusted_data:
            lines.append(f"With trusted data: {self._verdict(overall, audit.tied_with_trusted_data)}")
        elif trusting := next((standing for standing in audit.ranking if standing.needs_trusted_data), None):
            lines.append(f"Trusted data does not help here: {trusting.rule} keeps {percent(trusting.worst)} at worst.")
        for cell in audit.cells:
            if cell.rule == (plain or overall).rule and (cell.attack_success or 0) > 0.2:
                lines.append(
                    f"The ranking is by {audit.metric}: under {cell.rule}, {cell.attack} succeeds"
                    f" {percent(cell.attack_success)} of the time."
                )
        masked = [cell for cell in audit.cells if cell.robust_accuracy and cell.robust_accuracy.masked]
        lines += masking([f"{cell.rule} under {cell.attack}" for cell in masked])
        if audit.seeds == 1:
            lines.append("One seed can't show which differences are chance. Raise audit.seeds to find ties.")
        return lines

    def code(self) -> str | None:
        return self.summary.deploy

    def method(self) -> list[str]:
        audit = self.summary
        lines = [
            f"{audit.attackers:,} of {audit.clients:,} clients attack, and rules are given f = {audit.f} unless"
            f" they set their own. Figures are test {audit.metric}, averaged over {counted(audit.seeds, 'seed')}."
        ]
        if audit.metric in ("AUROC", "balanced accuracy"):
            lines.append(
                f"Rules are ranked by {audit.metric}, since on an imbalanced task guessing has a high accuracy."
            )
        if audit.picked_rate:
            lines.append(
                f"The spec gave no learning rate; {audit.picked_rate:g} suits clean FedAvg on validation data."
            )
        if any("sybils=" in cell.attack for cell in audit.cells):
            lines.append("Sybils attack beside those clients, and f does not grow with them.")
        if any(cell.attackers for cell in audit.cells):
            lines.append("The sites took turns to attack, and each figure is that of the worst turn.")
        if audit.tuned is not None:
            lines.append("Each rule's settings are those of its best worst case on validation data, on equal budgets.")
        if over := max(cell.rounds_over_f or 0 for cell in audit.cells):
            lines.append(f"A round had more than f attackers up to {over:.0f} times a run.")
        if screened := list(dict.fromkeys(cell.attack for cell in audit.cells if cell.updates_dropped)):
            lines.append(f"Under {joined(screened)}, screening dropped non-finite updates before a rule saw them.")
        return lines + super().method()

    def table(self) -> Table:
        audit = self.summary
        by_rule = {rule: list(cells) for rule, cells in groupby(audit.cells, key=lambda cell: cell.rule)}
        standings = {standing.rule: standing for standing in audit.ranking}
        rows: list[list[str | Figure]] = []
        for rule in standings | by_rule:  # the ranked ones first, in their order
            figures = {cell.attack: Figure.of(cell) for cell in by_rule[rule]}
            worst = figures[standings[rule].worst_attack] if rule in standings else Figure(None)
            rows.append([rule, worst, *figures.values()])
        note = "± is the standard deviation over seeds. " * (audit.seeds > 1)
        note += "Worst means the worst case found, which is no proof."
        return Table(
            f"Test {audit.metric} (%) by rule and attack, {self._tuning}", ["rule", "worst", *figures], rows, note
        )

    def terminal_tables(self) -> list[Table]:
        return [self.table(), *self._rankings()]

    def _rankings(self) -> list[Table]:
        audit = self.summary
        plain = audit.metric == "accuracy"
        rules: dict[str, Callable[[Standing], str | Figure | None]] = {
            "rule": lambda each: each.rule,
            "worst": lambda each: Figure(each.worst, each.spread),
            "no attack": lambda each: Figure(each.clean),
            "backdoor success": lambda each: None if each.backdoor is None else Figure(each.backdoor, bad=True),
            "worst site": lambda each: _site(each.worst_site, plain),
            "worst attack": lambda each: each.worst_attack,
            "breaks at": _breakdown,
            "settings": lambda each: None if audit.tuned is None else title(audit.tuned[each.rule]) or "as given",
        }
        rules = {name: entry for name, entry in rules.items() if any(map(entry, audit.ranking))}
        attacks: list[list[str | Figure]] = [
            [each.attack, each.knowledge, Figure(each.cost, bad=True), f"{each.broken} of {each.rules}"]
            for each in audit.attack_ranking
        ]
        tables = [
            Table(
                f"Rules by their worst case (%), {self._tuning}",
                list(rules),
                [[entry(standing) or "" for entry in rules.values()] for standing in audit.ranking],
                "A rule breaks where that share of the clients costs it more than 10 points, with the same f."
                * ("breaks at" in rules),
            ),
            Table(
                f"Attacks at equal knowledge, against {self._tuning} rules",
                ["attack", "knowledge", "mean cost", "rules broken"],
                attacks,
                "The cost is in points, against each rule's clean score. Partial means their own data.",
            ),
        ]
        return [table for table in tables if table.rows]

    @property
    def _tuning(self) -> str:
        return "untuned" if self.summary.tuned is None else "tuned"

    def page_tables(self) -> list[Table]:
        """Backdoors and attacks on one class barely move overall accuracy, so they get tables of their own."""
        cells, metric, tables = self.summary.cells, self.summary.metric, self.terminal_tables()
        for extra in [ACCURACY, *extras_in(cells)]:
            if extra.title.lower() != metric:
                values = {(cell.rule, cell.attack): value for cell in cells if (value := extra.of(cell)) is not None}
                attacks = list(dict.fromkeys(attack for _, attack in values))
                rows: list[list[str | Figure]] = [
                    [rule, *(Figure(values.get((rule, attack)), bad=extra.bad) for attack in attacks)]
                    for rule in dict.fromkeys(rule for rule, _ in values)
                ]
                tables += [Table(f"{extra.title} (%)", ["rule", *attacks], rows)] if rows else []
        return tables

    def rows(self) -> list[dict[str, Any]]:
        return [{"rule": cell.rule, "attack": cell.attack} | cell.model_dump() for cell in self.summary.cells]

    @cached_property
    def cells(self) -> list[list[Run]]:
        """Without the baseline, and of sites that took turns only the worst."""
        shown = [cell.labels for cell in self.summary.cells]
        return [runs for runs in super().cells if runs[0].labels in shown] or super().cells

    def plots(self) -> list[Charts]:
        panels: dict[str, dict[str, Line]] = {}
        for cell in self.cells:
            rule, attack = cell[0].labels["rule"], cell[0].labels["attack"]
            panels.setdefault("no attack" if attack == "none" else attack, {})[rule] = curve(cell)
        return [charts(panels, "round")]

    def _headline(self, overall: Standing, plain: Standing | None) -> str:
        def holds(standing: Standing) -> bool:
            return self.summary.baseline - standing.worst <= HOLDS_WITHIN

        if not holds(overall):
            return f"No rule stays within {HOLDS_WITHIN * 100:.0f} points of clean FedAvg; {overall.rule} loses least."
        if not overall.needs_trusted_data:
            return f"{overall.rule} holds best."
        if plain is None:
            return f"{overall.rule} holds best, but needs trusted data."
        merit = "does" if holds(plain) else "loses least"
        return f"{overall.rule} holds best. Without trusted data, {plain.rule} {merit}."

    def _verdict(self, best: Standing, tied: list[str]) -> str:
        def against_baseline(accuracy: float) -> str:
            gap = accuracy - self.summary.baseline
            return f"{points(gap)} {'above' if gap > 0 else 'below'}"

        case = "with no attack" if best.worst_attack == "none" else f"under {best.worst_attack}"
        ties = f" Tied within the spread over seeds: {joined(tied)}." if tied else ""
        worst = next(cell for cell in self.summary.cells if (cell.rule, cell.attack) == (best.rule, best.worst_attack))
        case += f" by {joined(list(map(str, worst.attackers)))}" if worst.attackers else ""
        return (
            f"{best.rule} keeps {percent(best.worst)} at worst ({case}), {against_baseline(best.worst)} clean FedAvg."
            f" When nobody attacks it is {against_baseline(best.clean)}.{ties}"
        )


def _breakdown(standing: Standing) -> str | None:
    if standing.breakdown is None:
        return None
    return f"{standing.breakdown:.0%} ({standing.breakdown_attack})" if standing.breakdown_attack else "none found"


def _site(worst: SiteScore | None, named_only: bool) -> str | None:
    if worst is None or (worst.site is None and named_only):
        return None
    return str(Figure(worst.score)) + ("" if worst.site is None else f" ({worst.site})")
