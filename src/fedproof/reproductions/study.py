"""Running a published study, and testing its claims on what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from fedproof.core.errors import InputError, suggestion
from fedproof.core.settings import listed
from fedproof.core.summaries import Reproduction, Scale
from fedproof.reporting.words import counted
from fedproof.runs.folder import MODEL
from fedproof.runs.result import Result
from fedproof.runs.setup import set_up
from fedproof.runs.spec import changed, experiment_of
from fedproof.studies.certify import certify
from fedproof.studies.harmonize import harmonize
from fedproof.studies.runner import Cluster, Out, Runner
from fedproof.studies.single import run
from fedproof.studies.sweep import sweep

from .claims import JUDGES
from .figures import Lab
from .plan import Plan, Task

_COMMANDS = {"certify": certify, "harmonize": harmonize, "run": run, "sweep": sweep}


def reproduce(
    name: str, *, scale: Scale = "quick", only: str | Sequence[str] = (), seeds: int | None = None,
    changes: Mapping[str, Any] | None = None, out: Out = None, progress: bool | None = None, cluster: Cluster = None,
) -> Result:  # fmt: skip
    """Run a published study, set our figures beside its own, and test each of its claims.

    `only` names some of its parts, and `changes` are dotted keys that are set in each. With `out`, every part has a
    results folder of its own under parts/.
    """
    if scale not in get_args(Scale):
        raise InputError(f"unknown value {scale!r}; {suggestion(str(scale), get_args(Scale))}", "scale")
    plan = Plan.of(name)
    tasks, left_out = _possible(plan.tasks(scale, list(listed(only)), seeds, changes or {}))
    results: dict[str, list[Result]] = {}
    with Runner(out, progress) as runner, TemporaryDirectory() as scratch:
        runner.claim()
        needed = {task.part.starts_from for task in tasks}
        for number, task in enumerate(tasks, 1):
            runner.progress.say(f"Part {number} of {len(tasks)}: {task.name}, with {counted(task.seeds, 'seed')}")
            parts = Path(out or scratch, "parts") if out or task.name in needed else None
            if start := task.part.starts_from:
                weights = str(Path(out or scratch, "parts", start, MODEL).resolve())
                task = replace(task, spec=changed(task.spec, {"model.weights": weights}))
            is_brief = task.part.command == "harmonize"  # it trains in many steps of under a second
            results[task.name] = _perform(task, parts, progress=False if is_brief else progress, cluster=cluster)
            if task.part.command == "sweep" and _is_chance(results[task.name][0]):
                left_out[task.name] = "none of its runs learned anything"
    citation, published = plan.published()
    lab = Lab({part: each for part, each in results.items() if part not in left_out}, published)
    claims = list(JUDGES[plan.name](lab))
    findings = [claim.finding() for claim in claims]
    summary = Reproduction(
        name=plan.name,
        title=plan.title,
        citation=citation,
        caveat=plan.caveat,
        scale=scale,
        findings=list(filter(None, findings)),
        untested=[claim.text for claim, finding in zip(claims, findings, strict=True) if not finding],
        tables=lab.tables,
        reduced={task.name: task.differences for task in tasks},
        left_out=left_out,
    )
    failures = [failure for each in results.values() for result in each for failure in result.failures]
    asked = {"name": plan.name, "scale": scale, "only": listed(only), "seeds": seeds, "changes": changes}
    return runner.conclude(asked, summary, failures)


def _is_chance(result: Result) -> bool:
    """Models that learn nothing are all alike, which would bear out every claim that two of them are."""
    outcomes = [run.outcome for run in result.runs if run.outcome]
    return all(outcome.accuracy < 1.5 / len(outcome.classes) for outcome in outcomes)


def _possible(tasks: list[Task]) -> tuple[list[Task], dict[str, str]]:
    """Any mistake surfaces now. An optional part is left out, with the reason, if its data is not to be had."""
    left_out = {}
    for task in tasks:
        try:
            set_up(experiment_of(task.spec))
        except InputError as error:
            if not (task.part.optional and error.key in ("data", "data.path") and len(tasks) > 1):
                raise InputError(f"{error.problem} (in the part {task.name})", error.key) from error
            left_out[task.name] = error.problem
    return [task for task in tasks if task.name not in left_out], left_out


def _perform(task: Task, parts: Path | None, **options: Any) -> list[Result]:
    first, command = task.spec.get("seed", 0), _COMMANDS[task.part.command]
    seeds = list(range(first, first + task.seeds))
    if command is sweep:
        specs = {task.name: task.spec | {"sweep": {"seed": seeds} | task.spec["sweep"]}}
    else:
        specs = {task.name + f"-{seed}" * (seed > first): task.spec | {"seed": seed} for seed in seeds}
    return [command(spec, out=parts and parts / name, **options) for name, spec in specs.items()]
