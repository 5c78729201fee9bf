"""The one runner behind every study: check all runs, reuse the finished ones and compute the rest."""

import sys
import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from fedproof.core.errors import CantWrite, InputError, NotApplicable, located
from fedproof.core.records import Run
from fedproof.core.settings import Table
from fedproof.core.summaries import Study, Summary
from fedproof.kernels import threads
from fedproof.runs import memory
from fedproof.runs.checkpoint import Checkpoint
from fedproof.runs.experiment import Experiment
from fedproof.runs.fingerprint import fingerprint
from fedproof.runs.folder import MODEL, Folder
from fedproof.runs.prediction import Kit
from fedproof.runs.result import Result
from fedproof.runs.setup import Poisons, Setup, set_up
from fedproof.runs.simulation import Finished, Keep, simulate
from fedproof.runs.spec import holds_objects, storable

from . import workers
from .estimate import seconds_a_round
from .parcels import Order
from .progress import Progress

Out = str | PathLike[str] | None
Cluster = Any  # a Dask scheduler's address or client, a `concurrent.futures` executor, or None

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Job:
    labels: dict[str, Any]
    experiment: Experiment
    keep: Keep = "scores"


@dataclass(frozen=True)
class _Task:
    key: str
    keep: Keep
    experiment: Experiment
    portable: bool  # another process would get the same bits
    bytes_needed: int


class Runner:
    def __init__(self, out: Out, progress: bool | None, cluster: Cluster = None) -> None:
        self._out, self._cluster, self._connections = out, cluster, ExitStack()
        self.progress = Progress(progress)
        self._folder: Folder | None = None
        self._done: dict[str, Run] = {}
        self._models: dict[str, dict[str, Tensor] | None] = {}
        self._errors: dict[str, Exception] = {}
        self._poisons: Poisons = {}
        self._expected, self._typical = 0, list[Experiment]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connections.close()

    @cached_property
    def crew(self) -> workers.Crew | None:
        if self._cluster is None or isinstance(self._cluster, Executor):
            return None if self._cluster is None else workers.Crew(self._cluster)
        if not (isinstance(self._cluster, str) or hasattr(self._cluster, "get_executor")):
            raise InputError(
                f"should be an address, a Dask client or an executor, not {self._cluster!r:.80}", "cluster"
            )
        from .cluster import connected

        return self._connections.enter_context(connected(self._cluster))

    def expect(self, runs: int, typical: list[Job]) -> None:
        """State before the first run that the whole study may take this many, and how long."""
        self._expected, self._typical = runs, [job.experiment for job in typical]

    def check(self, jobs: list[Job]) -> None:
        """Raise any mistake in jobs that come later."""
        for job in jobs:
            self._plan(job)

    def run(self, jobs: list[Job], strict: bool = True, tolerant: bool = False) -> list[Run]:
        """Any mistake stops all before training. A job that doesn't apply is marked, unless `strict` and none does.

        One that fails does not stop the others. Its error is then raised, or if `tolerant` only if all failed.
        """
        tasks = [self._plan(job) for job in jobs]
        distinct = {task.key: task for task in tasks if isinstance(task, _Task)}
        if strict and tasks and isinstance(tasks[0], NotApplicable) and not distinct:
            raise tasks[0]
        self.claim()
        fresh = [task for task in distinct.values() if task.key not in self._done]
        pending = deque(task for task in fresh if not self._reuse(task))
        self._announce(pending, len(fresh) - len(pending))
        with self.progress.showing([task.experiment.rounds for task in pending], len(fresh) - len(pending)):
            self._compute(pending)
        errors = [self._errors[key] for key in distinct if key in self._errors]
        if errors and (not tolerant or (strict and len(errors) == len(distinct))):
            raise errors[0]
        return [
            replace(self._done[task.key], labels=job.labels, seed=job.experiment.seed)
            if isinstance(task, _Task)
            else Run(job.labels, job.experiment.seed, reason=task.problem)
            for job, task in zip(jobs, tasks, strict=True)
        ]

    def adopt(self, run: Run, state_dict: dict[str, Tensor] | None) -> Run:
        """Take over a run that finished elsewhere."""
        self.claim()
        if run.outcome is None:  # a live federation's evidence changes, so the copy gets a name of its own
            run = replace(run, key=uuid.uuid4().hex, evidence=run.evidence().copy)
            if self._folder:
                self._folder.save_evidence(run.key, run.evidence())
            return run
        self._keep(run.key, Finished(run.outcome, run.evidence(), state_dict))
        return replace(self._done[run.key], seed=run.seed)

    def kit(self, run: Run, setup: Setup) -> Kit:
        return Kit(self._models[run.key], setup.dataset.encoder, setup.cast.maps, model=setup.experiment.model)

    def conclude(self, spec: Table, summary: Summary, runs: list[Run], kit: Kit | None = None) -> Result:
        """`kit` belongs to the first run."""
        result = Result(Study(storable(spec), summary, runs), kit or Kit())
        if self._folder:
            result.publish(self._folder)
        return result

    def claim(self) -> None:
        """Fail now if the results could not be written."""
        if self._out is not None and self._folder is None:
            self._folder = Folder.claim(Path(self._out))

    def _plan(self, job: Job) -> _Task | NotApplicable:
        try:
            setup = set_up(job.experiment)
        except NotApplicable as reason:
            return reason.with_traceback(None)
        key = fingerprint(setup, job.keep) or uuid.uuid4().hex
        portable = setup.engine.name == "tuned" and not holds_objects(setup.experiment.table() | {"data": ""})
        return _Task(key, job.keep, setup.experiment, portable, setup.bytes_needed + setup.dataset.train.x.nbytes)

    def _reuse(self, task: _Task) -> bool:
        try:
            outcome = self._folder and self._folder.finished_run(task.key)
        except InputError as damage:
            self.progress.warn(f"{damage.problem.partition(';')[0]}, so its run is computed again.")
            return False
        if self._folder and outcome:
            self._done[task.key] = Run({}, 0, task.key, outcome, evidence=partial(self._folder.evidence, task.key))
            self._models[task.key] = self._folder.state_dict(task.key)
        return bool(outcome)

    def _announce(self, pending: deque[_Task], reused: int) -> None:
        self._expected -= reused
        if pending and self._expected > 0 and self.progress.is_shown:
            pace = None if self._cluster else seconds_a_round(self._typical)
            self.progress.announce(self._expected, pace and pace * self._expected * pending[0].experiment.rounds)
            self._expected = 0

    def _compute(self, pending: deque[_Task]) -> None:
        """Start here with all cores. Once runs prove too small to fill them, run several side by side."""
        if pending and self.crew:
            return self._there(pending, False, self.crew)
        lanes = min(threads.available(), len(pending) // 2)
        if lanes > 1:
            room = memory.free(torch.device("cpu")) // (max(task.bytes_needed for task in pending) + workers.BASE_BYTES)
            lanes = min(lanes, room) if all(task.portable for task in pending) else 1
        while pending:
            wall, cpu = time.perf_counter(), time.process_time()
            self._here(pending.popleft())
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            idle = 1 - cpu / wall / threads.available()
            if lanes > 1 and len(pending) >= 2 * lanes and idle * wall * len(pending) > workers.START_SECONDS:
                workers.side_by_side(pending, lanes, self._here, partial(self._there, pending, True))

    def _here(self, task: _Task) -> None:
        with self.progress.run(task.experiment.rounds) as after_round:
            path = self._checkpoint(task)
            checkpoint = Checkpoint(path, self.progress.warn) if path else None
            self._settle(
                task, lambda: simulate(set_up(task.experiment, self._poisons), after_round, task.keep, checkpoint)
            )

    def _there(self, pending: deque[_Task], shares_disk: bool, crew: workers.Crew) -> None:
        def take(task: _Task, result: workers.Result) -> None:
            with self.progress.run(task.experiment.rounds):
                self._settle(task, result)

        def order(task: _Task) -> Order:
            return crew.packer.order(
                _simulate, task.experiment, task.keep, self._checkpoint(task) if shares_disk else None
            )

        crew.work_through(pending, order, take)

    def _checkpoint(self, task: _Task) -> Path | None:
        reusable = self._folder and not holds_objects(task.experiment.table() | {"data": ""})
        return self._folder.checkpoint(task.key) if self._folder and reusable else None

    def _settle(self, task: _Task, compute: Callable[[], Finished]) -> None:
        try:
            finished = compute()
        except (CantWrite, BrokenExecutor, CancelledError):
            raise
        except Exception as error:
            self._errors[task.key] = error
            self._done[task.key] = Run({}, 0, task.key, reason=located(error), failed=True)
            return
        self._keep(task.key, finished)

    def _keep(self, key: str, finished: Finished) -> None:
        if self._folder:
            self._folder.save_run(key, finished)
        evidence = partial(self._folder.evidence, key) if self._folder else finished.evidence.copy
        self._done[key] = Run({}, 0, key, finished.outcome, evidence=evidence)
        self._models[key] = finished.state_dict


def _simulate(experiment: Experiment, keep: Keep, path: Path | None) -> Finished:
    return simulate(
        set_up(experiment), keep=keep, checkpoint=Checkpoint(path, partial(print, file=sys.stderr)) if path else None
    )


def outliving(experiment: Experiment, out: Out) -> Experiment:
    """Weights that the study is about to replace are named by their lasting copy, so that its spec repeats it."""
    weights = experiment.model.weights
    if (
        out is None
        or weights is None
        or Path(weights).resolve() != Path(out, MODEL).resolve()
        or not Path(weights).exists()
    ):
        return experiment
    lasting = Path(out, "runs", Folder(Path(out)).study().runs[0].key, MODEL).resolve()
    return experiment.but(model=experiment.model.but(weights=lasting))
