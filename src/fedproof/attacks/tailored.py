"""Fang's optimisation problem, solved for any rule as a black box.

Along each of a few directions, trials on the rule find the strength that moves the aggregate furthest. How much
such a move hurts shows only over many rounds, so the attackers play those ahead on their own data to choose.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Literal, get_args

import numpy as np
from torch import Tensor

from fedproof.rules.spectral import principal
from fedproof.training.evaluation import evaluate
from fedproof.training.layout import Weights

from .base import AttackerView, Coalition, InformedAttack, stand_ins
from .rehearsal import Rehearsal
from .search import Line, Trial, unit

Direction = Literal["forget", "signs", "trim", "mean", "own", "up", "down", "main", "hidden", "sparse"]

_CHOICES = (1, 150, 600, 2400)  # its rounds in which it chooses a direction
_LOYALTY = 1.25
_AHEAD, _PLAYERS, _JUDGED = 40, 12, 500  # rounds, clients and examples of a look ahead


class Tailored(InformedAttack):
    """Search the direction and strength that do most harm through the rule, whatever it is (Fang et al., 2020)."""

    name: ClassVar[str] = "tailored"

    direction: Direction | None = None
    """Keep to one direction. Left out: it chooses, and again in its 150th, 600th and 2,400th round."""

    def check(self, coalition: Coalition) -> None:
        self.need_a_spread(coalition)

    def craft(self, view: AttackerView) -> Tensor:
        state = view.state
        if not np.isfinite(view.everyone.norms).all():
            return view.own.zeros()
        state["rounds"] = rounds = state.get("rounds", 0) + 1
        if rounds in _CHOICES:
            state["direction"] = self.direction or _chosen(view, state.get("direction"))
        best = _best(view, state["direction"], None if rounds in _CHOICES or rounds % 20 == 0 else state["strength"])
        state["strength"] = best.strength
        return best.sent


def _best(view: AttackerView, name: str, last_strength: float | None) -> Trial:
    """The update that moves the aggregate furthest in this direction."""
    benign, (mean, deviation) = view.benign, view.benign.moments()

    def main() -> Tensor:  # honest clients differ most along it, so a rule can object least
        way = benign.weighted_sum(principal(benign.squared_distances, np.ones(benign.n))[1])
        return -way if way @ mean > 0 else way

    ways: dict[str, Callable[[], Tensor]] = {
        "forget": lambda: -view.model.parameters,
        "hidden": lambda: -view.model.parameters,
        "sparse": lambda: -view.model.parameters * (view.own.take(np.zeros(1, np.int64)).matrix[0] != 0),
        "signs": lambda: -mean.sign(),
        "trim": lambda: -mean.sign() * deviation,
        "mean": lambda: -mean,
        "own": lambda: -mean,
        "up": lambda: deviation,
        "down": lambda: -deviation,
        "main": main,
    }
    way = unit(ways[name]())
    origin, step = mean, way * float(deviation.norm() or mean.norm())
    if name == "own":  # each reverses its own update, for rules that punish sameness
        step = -(origin := view.own.matrix)
    if name == "hidden":  # each adds to its own update only where that keeps its signs
        origin = view.own.matrix
        step = (origin * way).gt_(0).mul_(step)
    if name == "sparse":  # as many zeros as an honest update has
        origin = mean * (way != 0)
    line = Line(view, origin, step, lambda aggregate: float((aggregate - mean) @ way))
    return line.scan() if last_strength is None else line.follow(last_strength)


def _chosen(view: AttackerView, usual: str | None) -> str:
    """Harm builds up along one direction, so another must promise clearly more."""
    harm = {name: _harm(view, name) for name in get_args(Direction)}
    if usual:
        harm[usual] = harm[usual][0] * _LOYALTY, harm[usual][1]
    return max(harm, key=harm.__getitem__)


def _harm(view: AttackerView, name: str) -> tuple[float, float]:
    """The error and loss after attacking a small federation of the attackers' own data in this direction."""
    bench, strength, errors = view.bench, None, []
    if not len(bench.examples):
        return 0.0, _best(view, name, None).damage
    judged = bench.examples.take(np.arange(0, len(bench.examples), len(bench.examples) // _JUDGED + 1))
    play, copies = bench.federation(_PLAYERS), stand_ins(view.coalition, _PLAYERS)
    f = max(1, round(view.rule.server.f * copies / view.own.n)) if view.insight else copies
    small = replace(view, insight=None, rule=Rehearsal.afresh(view.rule.rule, _PLAYERS + copies, f, view.key))
    for step in range(_AHEAD):
        small = replace(small, own=play(small.model, view.key.at("ahead", step)))
        if not np.isfinite(small.own.norms).all():
            return 1.0, np.inf
        trial = _best(small, name, strength)
        aggregate = small.rule(small.round_with(trial.sent), for_good=True)
        strength, model = trial.strength, Weights(small.model.parameters + aggregate, small.model.buffers)
        small = replace(small, model=model)
        if step >= _AHEAD // 2 and (_AHEAD - step) % 4 == 1:
            errors.append(1 - (score := evaluate(bench.engine, model, judged)).accuracy)
    return float(np.mean(errors)), score.loss or np.inf
