"""What an audit ranks by."""

import math
from dataclasses import dataclass

import numpy as np

from fedproof.core.records import Outcome
from fedproof.runs.setup import Setup
from fedproof.runs.simulation import Keep
from fedproof.training.metrics import Accuracy, Metric

_ROBUST = "robust accuracy"


@dataclass(frozen=True)
class Yardstick:
    metric: Metric
    robust: bool  # so the metric is accuracy under attacks on the inputs

    @classmethod
    def of(cls, setup: Setup) -> "Yardstick":
        robust = bool(setup.experiment.training.adversarial) and setup.experiment.evaluation.metric is None
        return cls(Accuracy() if robust else setup.metric, robust)

    @property
    def name(self) -> str:
        return _ROBUST if self.robust else self.metric.title

    @property
    def validating(self) -> Keep:
        """What a run must keep for `on_validation`."""
        return "validation" if self.robust else "scores"

    def on_test(self, outcome: Outcome) -> float:
        if self.robust and outcome.robust_accuracy:
            return outcome.robust_accuracy.worst
        return (outcome.score or 0) if self.name == outcome.metric else outcome.accuracy

    def on_validation(self, outcome: Outcome) -> float:
        return outcome.validation_scores.get(self.name, outcome.validation_accuracy) or 0

    def needed(self, outcome: Outcome) -> float:
        """Clearly more than always guessing the commonest class: by 15% of what is left, and two standard errors."""
        totals = np.array(outcome.class_totals)
        guess = min(max(self.metric.guessing(totals), 0), 1)
        examples = (
            totals.sum()
            if isinstance(self.metric, Accuracy)
            else (totals > 0).sum() ** 2 / (1 / totals[totals > 0]).sum()
        )
        return guess + max(0.15 * (1 - guess), 2 * math.sqrt(guess * (1 - guess) / examples))
