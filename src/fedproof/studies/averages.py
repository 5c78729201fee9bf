"""Averaging over seeds."""

from collections.abc import Sequence
from statistics import fmean, stdev

from fedproof.core.records import Run
from fedproof.core.summaries import Average, RobustAverage


def average(runs: list[Run]) -> Average:
    """A setting has no average if any seed failed or does not apply."""
    outcomes = [run.outcome for run in runs if run.outcome]
    if len(outcomes) < len(runs):
        cause = max((run for run in runs if run.reason), key=lambda run: run.failed)
        return Average(
            status="failed" if cause.failed else "not applicable",
            accuracy=None,
            spread=None,
            validation_accuracy=None,
            seeds=0,
            reason=cause.reason,
        )
    accuracies = [outcome.accuracy for outcome in outcomes]
    robust = [outcome.robust_accuracy for outcome in outcomes if outcome.robust_accuracy]
    return Average(
        status="diverged" if any(outcome.status == "diverged" for outcome in outcomes) else "finished",
        accuracy=fmean(accuracies),
        spread=spread_of(accuracies),
        validation_accuracy=mean_of([outcome.validation_accuracy for outcome in outcomes]),
        target_accuracy=mean_of([outcome.target_accuracy for outcome in outcomes]),
        attack_success=mean_of([outcome.attack_success for outcome in outcomes]),
        robust_accuracy=RobustAverage(
            worst=fmean(each.worst for each in robust),
            pgd=fmean(each.pgd for each in robust),
            masked=any(each.masked for each in robust),
        )
        if robust
        else None,
        seeds=len(outcomes),
        reason=None,
    )


def mean_of(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def spread_of(values: Sequence[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None
