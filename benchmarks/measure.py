"""Timing contenders in turn, and printing Markdown tables."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable
from itertools import pairwise

import torch

import fedproof as fp
from fedproof.runs.setup import set_up
from fedproof.runs.simulation import simulate

Timer = Callable[[], float]  # works for a short spell and returns its typical milliseconds

SPELL, TURNS = 0.4, 3


def in_turn(timers: dict[str, Timer]) -> dict[str, float]:
    """Each contender's best spell. They take turns, so a noisy moment can't fall on one alone."""
    spells: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(TURNS):
        for name, timer in timers.items():
            time.sleep(0.05)  # OpenMP's idle threads spin for a while, and would slow whoever comes next
            spells[name].append(timer())
    return {name: min(times) for name, times in spells.items()}


def calls(work: Callable[..., object], prepare: Callable[[], tuple] = tuple) -> Timer:
    """The median time of `work(*prepare())`, not counting `prepare`."""

    def timer() -> float:
        times: list[float] = []
        while sum(times) < SPELL:
            arguments, start = prepare(), time.perf_counter()
            work(*arguments)
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times)

    return timer


def our_rounds(**spec: object) -> Timer:
    """The median time of a whole round of a real run, with its screening and its record of evidence."""

    def play(rounds: int) -> float:
        stamps: list[float] = []
        experiment = fp.Experiment(**spec, rounds=rounds, device="cpu", evaluation={"every": rounds})
        simulate(set_up(experiment), lambda: stamps.append(time.perf_counter()))
        return statistics.median(later - earlier for earlier, later in pairwise(stamps))

    rounds = max(4, round(SPELL / play(4)))
    return lambda: 1000 * play(rounds)


def on_all_cores(work: Callable, items: Iterable) -> list:
    """For experiments, which are not timed."""
    with multiprocessing.get_context("spawn").Pool(initializer=torch.set_num_threads, initargs=[1]) as pool:
        return pool.map(work, items, chunksize=1)


def header(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def times(ratio: float) -> str:
    return f"{ratio:.1f}x"


def overall(ratios: Iterable[float], mean_target: float, lowest_target: float) -> None:
    ratios = list(ratios)
    print(
        f"\nGeometric mean {times(statistics.geometric_mean(ratios))} (target {mean_target}x),"
        f" lowest {times(min(ratios))} (target {lowest_target}x)."
    )
