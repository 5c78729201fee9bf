"""The one runner behind every study: check all runs, reuse the finished ones and compute the rest."""

import time
import uuid
from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fedproof.core.errors import NotApplicable
from fedproof.core.records import Run, Study, Summary
from fedproof.core.settings import Table
from fedproof.kernels import threads
from fedproof.runs import memory
from fedproof.runs.experiment import Experiment
from fedproof.runs.fingerprint import fingerprint
from fedproof.runs.folder import MODEL, Folder
from fedproof.runs.prediction import Kit
from fedproof.runs.result import Result
from fedproof.runs.setup import Setup, set_up
from fedproof.runs.simulation import Finished, Keep, simulate
from fedproof.runs.spec import holds_objects, storable

from . import workers
from .progress import Progress

Out = str | PathLike[str] | None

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
    def __init__(self, out: Out, progress: bool | None) -> None:
        self._out = out
        self.progress = Progress(progress)
        self._folder: Folder | None = None
        self._done: dict[str, Run] = {}
        self._models: dict[str, dict[str, Tensor] | None] = {}

    def run(self, jobs: list[Job], strict: bool = True) -> list[Run]:
        """Any mistake stops all before training. A job that doesn't apply is marked, unless `strict` and none does."""
        tasks = [self._plan(job) for job in jobs]
        if strict and tasks and isinstance(tasks[0], NotApplicable) and not any(isinstance(t, _Task) for t in tasks):
            raise tasks[0]
        self._claim()
        distinct = {task.key: task for task in tasks if isinstance(task, _Task)}
        pending = deque(task for task in distinct.values() if not self._reuse(task))
        with self.progress.showing([task.experiment.rounds for task in pending], len(distinct) - len(pending)):
            self._compute(pending)
        return [
            replace(self._done[task.key], labels=job.labels, seed=job.experiment.seed)
            if isinstance(task, _Task)
            else Run(job.labels, job.experiment.seed, reason=task.problem)
            for job, task in zip(jobs, tasks, strict=True)
        ]

    def adopt(self, run: Run, state_dict: dict[str, Tensor] | None) -> Run:
        """Take over a run that finished elsewhere."""
        assert run.outcome
        self._claim()
        self._keep(run.key, Finished(run.outcome, run.evidence(), state_dict))
        return replace(self._done[run.key], seed=run.seed)

    def kit(self, run: Run, setup: Setup) -> Kit:
        return Kit(self._models[run.key], setup.dataset.encoder, setup.cast.maps)

    def conclude(self, spec: Table, summary: Summary, runs: list[Run], kit: Kit | None = None) -> Result:
        """`kit` belongs to the first run."""
        result = Result(Study(storable(spec), summary, runs), kit or Kit())
        if self._folder:
            result.publish(self._folder)
        return result

    def _claim(self) -> None:
        if self._out is not None and self._folder is None:
            self._folder = Folder.claim(Path(self._out))

    def _plan(self, job: Job) -> _Task | NotApplicable:
        try:
            setup = set_up(job.experiment)
        except NotApplicable as reason:
            return reason.with_traceback(None)
        key = (None if self._out is None else fingerprint(setup, job.keep)) or uuid.uuid4().hex
        portable = setup.engine.name == "tuned" and not holds_objects(setup.experiment.table())
        return _Task(key, job.keep, setup.experiment, portable, setup.bytes_needed + setup.dataset.train.x.nbytes)

    def _reuse(self, task: _Task) -> bool:
        if not (self._folder and (outcome := self._folder.finished_run(task.key, task.keep != "scores"))):
            return False
        self._done[task.key] = Run({}, 0, task.key, outcome, evidence=partial(self._folder.evidence, task.key))
        self._models[task.key] = self._folder.state_dict(task.key)
        return True

    def _compute(self, pending: deque[_Task]) -> None:
        """Start here with all cores. Once runs prove too small to fill them, run several side by side."""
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
                workers.side_by_side(pending, lanes, self._here, self._there)

    def _here(self, task: _Task) -> None:
        with self.progress.run(task.experiment.rounds) as after_round:
            self._keep(task.key, simulate(set_up(task.experiment), after_round, task.keep))

    def _there(self, task: _Task, remotely: workers.Remote) -> None:
        with self.progress.run(task.experiment.rounds):
            self._keep(task.key, remotely(task.experiment.table(), task.keep))

    def _keep(self, key: str, finished: Finished) -> None:
        if self._folder:
            self._folder.save_run(key, finished)
        evidence = partial(self._folder.evidence, key) if self._folder else finished.evidence.copy
        self._done[key] = Run({}, 0, key, finished.outcome, evidence=evidence)
        self._models[key] = finished.state_dict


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
