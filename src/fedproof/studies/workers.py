"""Work in other processes, through any `concurrent.futures` executor."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import psutil

from fedproof.core.errors import InputError, describe
from fedproof.kernels import threads

from .parcels import Missing, Order, Packer, fulfil

Task = TypeVar("Task")
Result = Callable[[], Any]  # gives what the work returned, or raises what it raised

START_SECONDS, BASE_BYTES = 3.0, 600_000_000  # what a further process costs
_IN_FLIGHT = 1000


class Crew:
    """Workers get a parcel when they say that they lack it."""

    def __init__(self, executor: Executor, in_flight: int = _IN_FLIGHT) -> None:
        self._executor, self._in_flight, self.packer = executor, in_flight, Packer()

    def work_through(
        self, pending: deque[Task], order: Callable[[Task], Order], take: Callable[[Task, Result], None]
    ) -> None:
        """Empty `pending`, which others may take from too."""
        flying: dict[Future[Any], tuple[Task, Order, int]] = {}  # with the deliveries that had arrived before it left
        waiting: list[tuple[Task, Order]] = []  # for a delivery
        delivery, arrived = None, 0
        try:
            while pending or flying or waiting:
                if delivery is None:
                    while len(flying) + len(waiting) < self._in_flight and (taken := _next(pending)):
                        waiting.append((taken[0], order(taken[0])))
                    flying |= {self._submit(sent, {}): (task, sent, arrived) for task, sent in waiting}
                    waiting.clear()
                for future in wait(flying, return_when=FIRST_COMPLETED).done:
                    task, sent, known = flying.pop(future)
                    if future is delivery:
                        delivery, arrived = None, arrived + 1
                    if future.exception() or not isinstance(answer := future.result(), Missing):
                        take(task, future.result)
                    elif delivery or known < arrived:  # that worker may have its parcels by now
                        waiting.append((task, sent))
                    else:
                        delivery = self._submit(
                            sent, {digest: self.packer.parcels[digest] for digest in answer.digests}
                        )
                        flying[delivery] = task, sent, arrived
        except (BrokenExecutor, CancelledError) as error:
            raise InputError(
                f"the workers are gone ({describe(error)}); the same command goes on from the finished runs"
            ) from error
        finally:
            for future in flying:
                future.cancel()

    def _submit(self, order: Order, parcels: dict[str, bytes]) -> Future[Any]:
        return self._executor.submit(fulfil, order, parcels)


def side_by_side(pending: deque[Task], lanes: int, here: Callable[[Task], None], there: Callable[[Crew], None]) -> None:
    """Empty `pending`, in this process and in further ones. Each lane gets an equal share of the cores."""
    cores, failures = threads.available() // lanes, list[BaseException]()

    def feed(crew: Crew) -> None:
        try:
            there(crew)
        except BaseException as failure:
            failures.append(failure)
            pending.clear()

    with _processes(lanes - 1, cores) as pool:
        feeder = threading.Thread(target=feed, args=[Crew(pool, lanes - 1)], daemon=True)
        try:
            feeder.start()
            with threads.claimed(cores):
                while taken := _next(pending):
                    here(taken[0])
            feeder.join()
        finally:
            pending.clear()
    if failures:
        raise failures[0]


def _next(pending: deque[Task]) -> list[Task]:
    try:
        return [pending.popleft()]
    except IndexError:
        return []


@contextmanager
def _processes(count: int, cores: int) -> Iterator[Executor]:
    # Unlike multiprocessing, loky does not run the user's script again in each process.
    from loky import ProcessPoolExecutor

    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(cores))
    limits["LOKY_MAX_MEMORY_LEAK_SIZE"] = str(2**62)  # or it takes a larger run for a leak, and restarts the process
    pool = ProcessPoolExecutor(count, env=limits, initializer=_serve, initargs=[os.getpid()])
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _serve(parent: int) -> None:
    """The first process answers Ctrl-C and owns stdout, and this one does not outlive it."""

    def follow() -> None:
        psutil.wait_procs([psutil.Process(parent)])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    threading.Thread(target=follow, daemon=True).start()
