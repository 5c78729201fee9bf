"""How long a study will take."""

import time
from contextlib import suppress
from statistics import fmean

from fedproof.attacks import Tailored
from fedproof.core.keys import Key
from fedproof.runs.experiment import Experiment
from fedproof.runs.setup import set_up
from fedproof.runs.simulation import simulate
from fedproof.runs.spec import holds_objects

_RUNS, _ROUNDS, _SECONDS = 6, 3, 3


class _Enough(Exception):
    pass


def seconds_a_round(experiments: list[Experiment]) -> float | None:
    """From the first rounds of a few. A Python object might remember a trial, so those that hold one get none."""
    plain = [
        experiment for experiment in experiments if not holds_objects(experiment.table() | {"data": "", "model": ""})
    ]
    groups = [[each for each in plain if _plays_ahead(each) == kind] for kind in (False, True)]  # far apart in cost
    paces = [(pace, len(group)) for group in groups if (pace := _mean_pace(group)) is not None]
    return fmean(*zip(*paces, strict=True)) if paces else None


def _plays_ahead(experiment: Experiment) -> bool:
    return any(isinstance(attack, Tailored) for attack in experiment.attacks)


def _mean_pace(experiments: list[Experiment]) -> float | None:
    paces, start = [], time.perf_counter()
    for place in Key(0).numpy().permutation(len(experiments))[:_RUNS].tolist():
        with suppress(Exception):  # the real run reports it
            paces.append(_pace(experiments[place]))
        if time.perf_counter() - start > _SECONDS:
            break
    return fmean(paces) if paces else None


def _pace(experiment: Experiment) -> float:
    """The first round may compile kernels, so it counts only where an attack plays ahead in it."""
    stamps: list[float] = []
    start = time.perf_counter()

    def after_round() -> None:
        stamps.append(time.perf_counter())
        if len(stamps) == min(_ROUNDS, experiment.rounds):
            raise _Enough

    with suppress(_Enough):
        simulate(set_up(experiment), after_round)
    ahead = (stamps[0] - start) * _plays_ahead(experiment)
    return (stamps[-1] - stamps[0]) / (len(stamps) - 1) + ahead / experiment.rounds
