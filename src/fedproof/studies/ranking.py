"""From an audit's runs to its answer."""

from itertools import groupby
from statistics import stdev

from fedproof.core.records import AuditCell, AuditSummary, Run, Standing

from .averages import average, mean_of
from .metrics import ACCURACY, Metric

CLEAN, BASELINE = "none", "FedAvg baseline"


def summarize(runs: list[Run], trusting: set[str], attackers: int, f: int, metric: Metric) -> AuditSummary:
    """`trusting` names the rules that need trusted data."""
    groups = [list(group) for _, group in groupby(runs, key=lambda run: run.labels)]
    baseline = next(group for group in groups if group[0].labels == {"rule": _baseline_label(runs), "attack": CLEAN})
    accuracy, first = _cell(baseline, metric).ranked[0], baseline[0].outcome
    assert accuracy is not None and first
    cells = [_cell(group, metric) for group in groups if group[0].labels["rule"] != BASELINE]
    rows = [
        [cell for cell in row if cell.accuracy is not None] for _, row in groupby(cells, key=lambda cell: cell.rule)
    ]
    standings = [_standing(row, trusting) for row in rows if any(cell.attack != CLEAN for cell in row)]
    ranking = sorted(standings, key=lambda standing: (-standing.worst, -standing.clean))
    needed = metric.shows_learning(first)
    candidates = [standing for standing in ranking if min(accuracy, standing.clean) >= needed]
    best, tied = _best([standing for standing in candidates if not standing.needs_trusted_data])
    best_of_all, tied_of_all = _best(candidates)
    return AuditSummary(
        metric=metric.name,
        recommended=best,
        tied=tied,
        recommended_with_trusted_data=best_of_all,
        tied_with_trusted_data=tied_of_all,
        baseline=accuracy,
        baseline_needed=needed,
        clients=first.clients,
        attackers=attackers,
        f=f,
        seeds=len(baseline),
        ranking=ranking,
        cells=cells,
    )


def _baseline_label(runs: list[Run]) -> str:
    return next(run.labels["rule"] for run in runs if run.outcome and run.outcome.rule == "mean")


def _cell(runs: list[Run], metric: Metric) -> AuditCell:
    over_f = mean_of([run.outcome.rounds_over_f for run in runs if run.outcome])
    dropped = mean_of([run.outcome.updates_dropped for run in runs if run.outcome])
    scores = [metric.of(run.outcome) for run in runs if run.outcome]
    scores = scores if metric is not ACCURACY and len(scores) == len(runs) else []
    return AuditCell(
        **dict(average(runs)),
        **runs[0].labels,
        rounds_over_f=over_f,
        updates_dropped=dropped,
        score=mean_of(scores),
        score_spread=stdev(scores) if len(scores) > 1 else None,
    )


def _standing(cells: list[AuditCell], trusting: set[str]) -> Standing:
    clean, worst = cells[0], min(cells, key=lambda cell: cell.ranked[0] or 0)
    return Standing(
        rule=clean.rule,
        needs_trusted_data=clean.rule in trusting,
        clean=clean.ranked[0],
        worst=worst.ranked[0],
        worst_attack=worst.attack,
        spread=worst.ranked[1],
    )


def _best(ranking: list[Standing]) -> tuple[str | None, list[str]]:
    """The first rule, and those whose distance from it is within the larger of their two spreads."""
    if not ranking:
        return None, []
    best, *others = ranking
    return best.rule, [
        other.rule for other in others if best.worst - other.worst <= max(best.spread or 0, other.spread or 0)
    ]
