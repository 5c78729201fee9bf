"""Certified accuracy against the number of malicious clients."""

from typing import Any

from fedproof.core.summaries import Certification

from ..figures import CERTIFIED, Charts, Line, charts
from ..tables import Figure, Table
from ..words import ceiling_of, counted, percent
from .base import View

_NEARLY = 0.95  # of the certified accuracy with no attacker: the headline is about the most attackers that leave this
_ROWS = 12


class CertificationView(View):
    summary: Certification

    def answer(self) -> list[str]:
        found, curve = self.summary, next(iter(self._curves().values()))
        if not curve[0]:
            return ["Nothing is certified.", self._ceiling(), self._accuracy()]
        m = max(m for m, share in enumerate(curve) if share >= _NEARLY * curve[0])
        if m == 0 and _at(curve, 1):
            m = 1
        lines = [
            f"{percent(curve[m])} accuracy is certified with {m:,} of {counted(found.clients, 'client')} malicious.",
            self._guarantee(m),
        ]
        if found.kind == "sampled":
            lines.append(
                f"Against {counted(m, 'attacker')} chosen with the memberships in hand, the saved members are"
                f" certain of {percent(_at(found.certified_accuracy_saved, m))}."
            )
        return [*lines, self._accuracy()]

    def method(self) -> list[str]:
        found = self.summary
        members = {
            "sampled": f"each on {found.k} clients drawn at random",
            "exact": f"one for every choice of {found.k} clients",
            "groups": f"on disjoint groups of about {counted(found.k, 'client')}",
        }
        lines = [f"There are {counted(found.models, 'member')}, {members[found.kind]}.", self._ceiling()]
        if found.fixed_votes:
            failed = counted(found.fixed_votes, "member")
            lines.append(f"{failed} diverged or had too few clients for the rule, and voted for the first class.")
        if found.attackers:
            lines.append(f"{counted(len(found.attackers), 'client')} attacked in training; m counts further ones.")
        if len(found.by_k) == 1:
            lines.append("To compare other values of k, list them in certify.other_k.")
        return lines + super().method()

    def table(self) -> Table:
        curves, last = self._curves(), max(map(len, self._curves().values())) - 1
        step = next(step for power in range(9) for digit in (1, 2, 5) if (step := digit * 10**power) * _ROWS >= last)
        rows: list[list[str | Figure]] = [
            [str(m), *(Figure(_at(curve, m)) for curve in curves.values())] for m in range(0, last + step, step)
        ]
        return Table("Certified accuracy (%)", ["malicious clients", *curves], rows)

    def rows(self) -> list[dict[str, Any]]:
        found = self.summary
        curves = {key: getattr(found, key) for key in ("certified_accuracy", "certified_accuracy_saved")}
        return [
            {"malicious": m} | {key: _at(curve, m) for key, curve in curves.items()}
            for m in range(max(map(len, curves.values())))
        ]

    def plots(self) -> list[Charts]:
        found = self.summary
        panels = {
            "The ensemble beside one model": self._curves(),
            "By the number of members": {f"{c.models:,} members": c.certified_accuracy for c in found.by_models},
            "By the clients in a member": {f"k = {curve.k}": curve.certified_accuracy for curve in found.by_k},
        }
        return [
            charts(
                {title: {_named(name, curve): Line(range(len(curve)), curve) for name, curve in curves.items()}},
                "malicious clients",
                y_label=CERTIFIED,
            )
            for title, curves in panels.items()
            if len(curves) > 1
        ]

    def _curves(self) -> dict[str, list[float]]:
        found, single = self.summary, {"one model": [self.summary.single_model_accuracy, 0.0]}
        if found.kind != "sampled":
            return {"ensemble": found.certified_accuracy_saved} | single
        return {
            "ideal ensemble (blind attackers)": found.certified_accuracy,
            "saved members (any attackers)": found.certified_accuracy_saved,
        } | single

    def _guarantee(self, m: int) -> str:
        found = self.summary
        claim = f"the certified test inputs keep their right label whatever {counted(m, 'client')} may send in training"
        limits = (
            "changed inputs, a dishonest server, or a change in who the clients are, their row counts or the classes"
        )
        if found.kind != "sampled":
            return f"With certainty, {claim}, however they are chosen; this does not cover {limits}."
        return (
            f"With confidence {100 * found.confidence:.10g}% for all {found.inputs:,} inputs together, {claim}, in the"
            f" ideal ensemble over every {found.k} clients; this does not cover attackers who are chosen after seeing"
            f" the draws, {limits}."
        )

    def _accuracy(self) -> str:
        found = self.summary
        return (
            f"The majority is right on {percent(found.accuracy)} of test inputs, and the ensemble abstains on"
            f" {percent(found.abstained)}. One FedAvg model scores {percent(found.single_model_accuracy)}, and has no"
            " guarantee against a single attacker."
        )

    def _ceiling(self) -> str:
        return ceiling_of(len(self.summary.certified_accuracy) - 2, len(self.summary.certified_accuracy_saved) - 2)


def _named(name: str, curve: list[float]) -> str:
    return name if len(curve) > 1 else f"{name} (certifies nothing)"


def _at(curve: list[float], attackers: int) -> float:
    return curve[min(attackers, len(curve) - 1)]
