"""How long a study will take."""

import time
from contextlib import suppress
from statistics import fmean

from fedproof.core.keys import Key
from fedproof.runs.experiment import Experiment
from fedproof.runs.setup import set_up
from fedproof.runs.simulation import simulate
from fedproof.runs.spec import holds_objects

_RUNS, _ROUNDS, _SECONDS = 12, 3, 10


class _Enough(Exception):
    pass


def seconds_a_round(experiments: list[Experiment]) -> float | None:
    """From the first rounds of a few. A Python object might remember a trial, so those that hold one get none."""
    plain = [
        experiment for experiment in experiments if not holds_objects(experiment.table() | {"data": "", "model": ""})
    ]
    paces, start = [], time.perf_counter()
    for place in Key(0).numpy().permutation(len(plain))[:_RUNS].tolist():
        with suppress(Exception):  # the real run reports it
            paces.append(_pace(plain[place]))
        if time.perf_counter() - start > _SECONDS:
            break
    return fmean(paces) if paces else None


def _pace(experiment: Experiment) -> float:
    """The first round is left out, since it may compile kernels."""
    stamps: list[float] = []

    def after_round() -> None:
        stamps.append(time.perf_counter())
        if len(stamps) == min(_ROUNDS, experiment.rounds):
            raise _Enough

    with suppress(_Enough):
        simulate(set_up(experiment), after_round)
    return (stamps[-1] - stamps[0]) / (len(stamps) - 1)
