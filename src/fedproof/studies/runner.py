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
from fedproof.runs.result import Result
from fedproof.runs.setup import set_up
from fedproof.runs.simulation import Finished, simulate
from fedproof.runs.spec import holds_objects, storable

from . import workers
from .progress import Progress

Out = str | PathLike[str] | None

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Job:
    labels: dict[str, Any]
    experiment: Experiment
    in_full: bool = False  # keep its model, and the evidence that diagnosis needs


@dataclass(frozen=True)
class _Task:
    key: str
    in_full: bool
    experiment: Experiment
    portable: bool  # another process would get the same bits
    bytes_needed: int


class Runner:
    def __init__(self, out: Out, progress: bool | None) -> None:
        self._out = out
        self._progress = Progress(progress)
        self._folder: Folder | None = None
        self._done: dict[str, Run] = {}
        self._models: dict[str, dict[str, Tensor] | None] = {}

    def run(self, jobs: list[Job]) -> list[Run]:
        """A job that does not apply is marked so, unless none does. Any other mistake stops all before training."""
        tasks = [self._plan(job) for job in jobs]
        if isinstance(tasks[0], NotApplicable) and all(isinstance(task, NotApplicable) for task in tasks):
            raise tasks[0]
        self._folder = None if self._out is None else Folder.claim(Path(self._out))
        distinct = {task.key: task for task in tasks if isinstance(task, _Task)}
        pending = deque(task for task in distinct.values() if not self._reuse(task))
        with self._progress.showing([task.experiment.rounds for task in pending], len(distinct) - len(pending)):
            self._compute(pending)
        return [
            replace(self._done[task.key], labels=job.labels, seed=job.experiment.seed)
            if isinstance(task, _Task)
            else Run(job.labels, job.experiment.seed, reason=task.problem)
            for job, task in zip(jobs, tasks, strict=True)
        ]

    def conclude(self, spec: Table, summary: Summary, runs: list[Run]) -> Result:
        """The model of the first run, if it was kept, is the study's."""
        result = Result(Study(storable(spec), summary, runs), self._models.get(runs[0].key))
        if self._folder:
            result.publish(self._folder)
        return result

    def _plan(self, job: Job) -> _Task | NotApplicable:
        try:
            setup = set_up(job.experiment)
        except NotApplicable as reason:
            return reason.with_traceback(None)
        key = (None if self._out is None else fingerprint(setup, job.in_full)) or uuid.uuid4().hex
        portable = setup.engine.name == "tuned" and not holds_objects(setup.experiment.table())
        return _Task(key, job.in_full, setup.experiment, portable, setup.bytes_needed + setup.dataset.train.x.nbytes)

    def _reuse(self, task: _Task) -> bool:
        if not (self._folder and (outcome := self._folder.finished_run(task.key, task.in_full))):
            return False
        self._done[task.key] = Run({}, 0, task.key, outcome, evidence=partial(self._folder.evidence, task.key))
        self._models[task.key] = self._folder.state_dict(task.key) if task.in_full else None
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
        with self._progress.run(task.experiment.rounds) as after_round:
            self._keep(task, simulate(set_up(task.experiment), after_round, task.in_full))

    def _there(self, task: _Task, remotely: workers.Remote) -> None:
        with self._progress.run(task.experiment.rounds):
            self._keep(task, remotely(task.experiment.table(), task.in_full))

    def _keep(self, task: _Task, finished: Finished) -> None:
        if self._folder:
            self._folder.save_run(task.key, finished)
        evidence = partial(self._folder.evidence, task.key) if self._folder else finished.evidence.copy
        self._done[task.key] = Run({}, 0, task.key, finished.outcome, evidence=evidence)
        self._models[task.key] = finished.state_dict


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
