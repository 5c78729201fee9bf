"""Every rule under every attack, and which rule holds."""

from pathlib import Path

from fedproof.core.errors import InputError, blamed_on
from fedproof.runs.result import Result
from fedproof.runs.spec import Spec, experiment_of

from . import breakdown, rate
from .contest import Contest
from .ranking import summarize
from .runner import MAX_RUNS, Cluster, Job, Out, Runner
from .tuning import Tuning

DEMO = Path(__file__).with_name("demo.toml")


def audit(spec: Spec = DEMO, *, out: Out = None, progress: bool | None = None, cluster: Cluster = None) -> Result:
    """Train under each rule and attack, and rank the rules by their worst case. With no spec, an offline demo."""
    contest, picked = Contest.of(experiment_of(spec)), None
    plan, picks = contest.plan, contest.base.training.lr is None and contest.base.holdout.validation != 0
    with blamed_on("audit", "tune"):
        budget = Tuning(contest).budget
    cells = sum(len(contest.jobs(rule, 1)) for rule in contest.rules)
    if (total := cells * (plan.seeds + budget)) > MAX_RUNS:
        raise InputError(f"{total:,} runs are more than the limit of {MAX_RUNS:,}", "audit")
    with Runner(out, progress, cluster) as runner:
        if picks:
            runner.check([job for rule in contest.rules for job in contest.jobs(rule, 1)])
        later = breakdown.likely_jobs(contest)
        runner.expect(total + len(later) + picks * rate.FIRST_RUNS, _jobs(contest) + later)
        if picks:
            contest, picked = rate.with_a_rate(contest, runner)
        contest, chosen = Tuning(contest).run(runner)
        runs = runner.run(_jobs(contest), tolerant=True)
        summary = summarize(contest, runs, chosen, picked)
        if plan.breakdown:
            summary = breakdown.with_points(summary, contest, runner)
    table = {
        key: value for key, value in contest.base.but(audit=plan).table().items() if key not in ("rule", "attacks")
    }
    for entry in table["audit"]["attacks"]:
        if entry.get("clients"):
            del entry["clients"]
    return runner.conclude(table, summary, runs)


def _jobs(contest: Contest) -> list[Job]:
    return [job for rule in contest.rules for job in contest.jobs(rule, contest.plan.seeds)]
