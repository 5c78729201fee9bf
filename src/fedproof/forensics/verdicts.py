"""From a run's evidence to a verdict on each client."""

from collections.abc import Sequence

import numpy as np

from fedproof.core.records import Evidence, Id
from fedproof.core.summaries import ClientVerdict, Verdict
from fedproof.kernels.jit import Array

from .forgery import forgeries, lengths
from .inputs import differences
from .labels import crossing
from .mislabelling import FEWEST_STEPS, LabelChecks
from .peers import totals

_FEWEST_EXAMPLES = 10
_DOUBTFUL = 0.45  # a crossing that is too high to clear, even where no check accuses
_TOO_LONG = 20  # times the median norm


def judge(evidence: Evidence, ids: Sequence[Id], classes: Sequence[str]) -> list[ClientVerdict]:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # what was never seen is NaN
        case = _Case(evidence, classes)
        return [case.verdict(number, client) for number, client in enumerate(ids)]


class _Case:
    def __init__(self, evidence: Evidence, classes: Sequence[str]) -> None:
        self._evidence, self._sent = evidence, totals(evidence, evidence["arrived"])
        self._forgeries, self._differences, self._lengths = (
            forgeries(evidence),
            differences(evidence),
            lengths(evidence),
        )
        self._labels = LabelChecks(evidence, classes) if "pull" in evidence else None
        self._crossings = crossing(evidence["pull"].sum(axis=0)).max(axis=(1, 2)) if self._labels else None
        self._influence = totals(evidence, evidence["influence"]) / self._sent / evidence["influence"].mean()

    def verdict(self, number: int, client: Id) -> ClientVerdict:
        verdict, reason, classes = self._decide(number)
        baselines = {name: _known(self._evidence.get(name), number) for name in ("auror", "fldetector")}
        return ClientVerdict(
            id=client,
            verdict=verdict,
            reason=reason,
            classes=classes,
            crossing=_known(self._crossings, number),
            offset=_known(self._evidence.get("offset"), number),
            influence=_known(self._influence, number),
            **{name: None if value is None else value > 0.5 for name, value in baselines.items()},
        )

    def _decide(self, number: int) -> tuple[Verdict, str, list[str]]:
        if number in self._forgeries:
            return "suspect", self._forgeries[number], []
        doubt, difference = self._doubt(number), self._differences.get(number)
        if self._labels and not doubt and (finding := self._labels.finding(number, difference)):
            return "suspect", finding.reason, finding.classes
        if not difference and self._lengths[number] > _TOO_LONG:
            return "suspect", f"its updates are about {self._lengths[number]:,.0f} times as long as the others'", []
        if doubt:
            return "unknown", doubt, []
        if difference:
            return "different", difference.reason, []
        if (_known(self._crossings, number) or 0) > _DOUBTFUL:
            return "unknown", "it pulls against the model, as wrong labels would, but so would harder cases", []
        if self._labels and self._labels.clear.sum() < (len(self._labels.clear) - 1) * len(self._labels.clear) / 2:
            return "unknown", "the trusted set can't tell the classes apart well enough to check its labels", []
        return "ok", "its updates fit honestly labelled data like the others'", []

    def _doubt(self, number: int) -> str | None:
        evidence = self._evidence
        if not self._sent[number]:
            return "no update from it arrived"
        if not self._labels:
            return "its labels can't be read: that needs a final linear layer and two trusted examples for each class"
        if evidence["steps_read"][:, number].sum() < FEWEST_STEPS or not evidence["pull"][:, number].any():
            return "too few of its updates could be read: run more rounds, or if the model diverged, lower the rate"
        if evidence["sizes"][number] < _FEWEST_EXAMPLES:
            return f"it has too few examples to judge by ({evidence['sizes'][number]})"
        return None


def _known(values: Array | None, number: int) -> float | None:
    return None if values is None or not np.isfinite(values[number]) else float(values[number])
