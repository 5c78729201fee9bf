"""The smallest share of attackers that breaks a rule whose f stays as it is."""

import math
from dataclasses import dataclass

from fedproof.attacks import ClientAttack, Tailored
from fedproof.core.summaries import HOLDS_WITHIN, AuditCell, AuditSummary

from .contest import CLEAN, Contest
from .runner import Job, Runner

_ATTACKS = 2  # for each rule


@dataclass
class _Bisection:
    rule: str
    cells: list[AuditCell]  # whose attacks are tried
    holds: int  # against this many attackers
    breaks: int
    by: str | None = None


def likely_jobs(contest: Contest) -> list[Job]:
    """As many as the searches take at most, and about as costly."""
    if not contest.plan.breakdown:
        return []
    attacks = sorted(_countable(contest), key=lambda label: isinstance(contest.attacks[label], Tailored))[-_ATTACKS:]
    jobs = [contest.job(rule, attack, contest.attackers) for rule in contest.ranked for attack in attacks]
    return jobs * math.ceil(math.log2(contest.clients))


def with_points(summary: AuditSummary, contest: Contest, runner: Runner) -> AuditSummary:
    """It takes the first seed, and supposes that more attackers do no less harm. A failed cell ends a search."""
    searches = {
        each.rule: _Bisection(each.rule, _sharpest(summary, contest, each.rule), 0, contest.clients)
        for each in summary.ranking
    }
    probes = {rule: contest.attackers for rule, search in searches.items() if search.cells}
    runs = runner.run([contest.job(rule, CLEAN, None) for rule in probes], strict=False, tolerant=True)
    clean = {run.labels["rule"]: contest.metric.on_test(run.outcome) for run in runs if run.outcome}
    while probes:
        _probe(probes, searches, clean, contest, runner)
        probes = {
            rule: (each.holds + each.breaks) // 2
            for rule, each in searches.items()
            if each.cells and each.breaks - each.holds > 1
        }
    found = {
        rule: {"breakdown": each.breaks / contest.clients, "breakdown_attack": each.by}
        for rule, each in searches.items()
        if each.cells
    }
    return summary.model_copy(
        update={"ranking": [each.model_copy(update=found.get(each.rule)) for each in summary.ranking]}
    )


def _probe(
    counts: dict[str, int], searches: dict[str, _Bisection], clean: dict[str, float], contest: Contest, runner: Runner
) -> None:
    """Try each rule against its count of attackers. An attack that adapts costs most, so it only meets survivors."""
    standing, tried = dict(counts), set[str]()
    for turn in range(_ATTACKS):
        cells = {rule: searches[rule].cells[turn] for rule in standing if turn < len(searches[rule].cells)}
        jobs = [contest.job(rule, c.attack, contest.gang(counts[rule], c.attackers)) for rule, c in cells.items()]
        for (rule, cell), run in zip(cells.items(), runner.run(jobs, strict=False, tolerant=True), strict=True):
            if run.failed:
                searches[rule].cells = []
            elif run.outcome and rule in clean:
                tried.add(rule)
                if clean[rule] - contest.metric.on_test(run.outcome) > HOLDS_WITHIN:
                    searches[rule].breaks, searches[rule].by = standing.pop(rule), cell.attack
    for rule, count in standing.items():
        if rule in tried:
            searches[rule].holds = count
        else:
            searches[rule].cells = []


def _countable(contest: Contest) -> list[str]:
    """The attacks whose number of clients can be varied."""
    return [label for label, each in contest.attacks.items() if isinstance(each, ClientAttack) and not each.sybils]


def _sharpest(summary: AuditSummary, contest: Contest, rule: str) -> list[AuditCell]:
    """Those that did most harm. One that adapts is the last, since it also finds what further attackers allow."""
    counted = _countable(contest)
    cells = [
        cell for cell in summary.cells if cell.rule == rule and cell.accuracy is not None and cell.attack in counted
    ]
    cells.sort(key=lambda cell: cell.ranked[0] or 0)
    adaptive = [cell for cell in cells if isinstance(contest.attacks[cell.attack], Tailored)]
    return list({cell.attack: cell for cell in adaptive[:1] + cells}.values())[:_ATTACKS][::-1]
