"""One pool of threads for all parallel work.

Callers cut work into pieces by its size alone, never by the number of threads, so a result has the
same bits on any number of cores.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

import torch

Piece = TypeVar("Piece")

_pool = ThreadPoolExecutor(max_workers=256, thread_name_prefix="fedproof")  # threads start on demand
_claim = threading.local()


def available() -> int:
    """How many threads may work: the caller's torch setting."""
    return getattr(_claim, "threads", 0) or torch.get_num_threads()


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def claimed(threads: int | None = None) -> Iterator[None]:
    """Move the cores from torch's pool to ours for a while, so that the two do not fight."""
    before = getattr(_claim, "threads", 0)
    _claim.threads = threads or available()
    try:
        with _torch_threads(1):
            yield
    finally:
        _claim.threads = before


@contextmanager
def lent_to_torch() -> Iterator[None]:
    """Give torch every core, for work that is a single piece."""
    with _torch_threads(available()):
        yield


def spread(work: Callable[[Piece], object], pieces: Sequence[Piece]) -> None:
    """Call `work` on every piece. The calling thread works too."""
    waiting = list(reversed(pieces))
    runs_torch = bool(getattr(_claim, "threads", 0))

    def drain() -> None:
        try:
            while True:
                try:
                    piece = waiting.pop()
                except IndexError:
                    return
                work(piece)
        finally:
            waiting.clear()  # after an error or Ctrl-C the others stop too

    def assist() -> None:
        if runs_torch and torch.get_num_threads() > 1:  # the setting is per thread
            torch.set_num_threads(1)
        drain()

    assistants = [_pool.submit(assist) for _ in range(min(available(), len(pieces)) - 1)]
    try:
        drain()
    finally:
        for assistant in assistants:
            if not assistant.cancel():
                assistant.result()


def cut(length: int, pieces: int, multiple: int = 1) -> list[slice]:
    """Cut range(length) into at most `pieces` near-equal slices that start on a multiple."""
    units = -(-length // multiple)
    pieces = max(1, min(pieces + pieces % 2 if pieces > 1 else 1, units))  # cores come in pairs
    edges = [min(length, units * i // pieces * multiple) for i in range(pieces + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
