"""The smallest share of attackers that breaks a rule whose f stays as it is."""

import math
from dataclasses import dataclass

from fedproof.attacks import ClientAttack, Tailored
from fedproof.core.records import HOLDS_WITHIN, AuditSummary

from .contest import CLEAN, Contest
from .runner import Runner

_ATTACKS = 2  # for each rule


@dataclass
class _Bisection:
    rule: str
    attacks: list[str]
    holds: int  # against this many attackers
    breaks: int
    by: str | None = None


def most_runs(contest: Contest) -> int:
    return contest.plan.breakdown * len(contest.ranked) * _ATTACKS * math.ceil(math.log2(contest.clients))


def with_points(summary: AuditSummary, contest: Contest, runner: Runner) -> AuditSummary:
    """It takes the first seed, and supposes that more attackers do no less harm."""
    searches = [
        _Bisection(each.rule, _sharpest(summary, contest, each.rule), 0, contest.clients) for each in summary.ranking
    ]
    probes = {search.rule: contest.attackers for search in searches if search.attacks}
    while unfinished := [search for search in searches if search.rule in probes]:
        cells = [(each.rule, attack) for each in unfinished for attack in (CLEAN, *each.attacks)]
        jobs = [contest.job(rule, attack, None if attack == CLEAN else probes[rule]) for rule, attack in cells]
        runs = zip(cells, runner.run(jobs, strict=False, tolerant=True), strict=True)
        scores = {cell: contest.metric.on_test(run.outcome) for cell, run in runs if run.outcome}
        for search in unfinished:
            left = {attack: scores.get((search.rule, attack), math.inf) for attack in search.attacks}
            if scores[search.rule, CLEAN] - min(left.values()) > HOLDS_WITHIN:
                search.breaks, search.by = probes[search.rule], min(left, key=left.__getitem__)
            else:
                search.holds = probes[search.rule]
        probes = {each.rule: (each.holds + each.breaks) // 2 for each in unfinished if each.breaks - each.holds > 1}
    ranking = [
        standing.model_copy(update={"breakdown": search.breaks / contest.clients, "breakdown_attack": search.by})
        if search.attacks
        else standing
        for standing, search in zip(summary.ranking, searches, strict=True)
    ]
    return summary.model_copy(update={"ranking": ranking})


def _sharpest(summary: AuditSummary, contest: Contest, rule: str) -> list[str]:
    """Those that did most harm. One that adapts comes first, since it also finds what further attackers allow."""
    cells = [cell for cell in summary.cells if cell.rule == rule and cell.accuracy is not None]
    cells = [cell for cell in cells if isinstance(contest.attacks.get(cell.attack), ClientAttack)]
    cells.sort(key=lambda cell: cell.ranked[0] or 0)
    adaptive = [cell for cell in cells if isinstance(contest.attacks[cell.attack], Tailored)]
    return list(dict.fromkeys(cell.attack for cell in adaptive[:1] + cells))[:_ATTACKS]
