"""What an audit ranks by."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from fedproof.core.records import Outcome
from fedproof.runs.experiment import Experiment


@dataclass(frozen=True)
class Metric:
    name: str
    of: Callable[[Outcome], float]

    def shows_learning(self, outcome: Outcome) -> float:
        """Clearly more than always guessing the commonest class: by 15% of what is left, and two standard errors."""
        examples = sum(outcome.class_totals)
        guess = max(outcome.class_totals) / examples
        return guess + max(0.15 * (1 - guess), 2 * math.sqrt(guess * (1 - guess) / examples))


ACCURACY = Metric("accuracy", lambda outcome: outcome.accuracy)
ROBUST = Metric("robust accuracy", lambda outcome: outcome.robust_accuracy.worst if outcome.robust_accuracy else 0)


def metric_for(experiment: Experiment) -> Metric:
    return ROBUST if experiment.training.adversarial else ACCURACY
