"""Runs side by side, in this process and in further ones."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from fedproof.core.settings import Table
from fedproof.kernels import threads
from fedproof.runs.experiment import Experiment
from fedproof.runs.setup import set_up
from fedproof.runs.simulation import Finished, Keep, simulate

Task = TypeVar("Task")
Remote = Callable[[Table, Keep], Finished]

START_SECONDS, BASE_BYTES = 3.0, 600_000_000  # what a further process costs


def side_by_side(
    pending: deque[Task], lanes: int, here: Callable[[Task], None], there: Callable[[Task, Remote], None]
) -> None:
    """Empty `pending`. Each lane gets an equal share of the cores."""
    # Unlike multiprocessing, loky does not run the user's script again in each process.
    from loky import ProcessPoolExecutor

    cores = threads.available() // lanes
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(cores))
    pool = ProcessPoolExecutor(lanes - 1, env=limits, initializer=_keep_quiet)
    failures: list[BaseException] = []

    def drain(work: Callable[[Task], None]) -> None:
        while not failures:
            try:
                task = pending.popleft()
            except IndexError:
                return
            work(task)

    def feed_a_process() -> None:
        try:
            drain(lambda task: there(task, lambda *job: pool.submit(_simulate, *job).result()))
        except BaseException as failure:
            failures.append(failure)

    feeders = [threading.Thread(target=feed_a_process, daemon=True) for _ in range(lanes - 1)]
    try:
        for feeder in feeders:
            feeder.start()
        with threads.claimed(cores):
            drain(here)
        for feeder in feeders:
            feeder.join()
    finally:
        pending.clear()
        pool.shutdown(kill_workers=any(feeder.is_alive() for feeder in feeders))
    if failures:
        raise failures[0]


def _keep_quiet() -> None:
    """The first process answers Ctrl-C, and owns stdout."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)


def _simulate(table: Table, keep: Keep) -> Finished:
    return simulate(set_up(Experiment(**table)), keep=keep)
