"""Fang's optimisation problem, solved for any rule as a black box.

Along each of a few directions, trials on the rule find the strength that moves the aggregate furthest. How much
such a move hurts shows only over many rounds, so the attackers play those ahead in a small federation to choose.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice, repeat
from statistics import fmean
from typing import ClassVar, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from fedproof.core.keys import Key
from fedproof.rules.spectral import principal
from fedproof.training.evaluation import evaluate
from fedproof.training.layout import Weights

from .base import AttackerView, Coalition, InformedAttack, stand_ins
from .blind import PoisonedFL
from .rehearsal import Rehearsal
from .search import Line, Trial, unit

Direction = Literal[
    "forget", "signs", "halt", "trim", "drift", "mean", "own", "up", "down", "main", "hidden", "sparse", "echo"
]

_CHOICES = (1, 150, 600, 2400)  # its rounds in which it chooses a direction
_LOYALTY = 1.25
_SLOW = ("forget", "halt", "up", "drift", "echo")
_STRETCH, _STRETCHES = 15, 6  # rounds of a look ahead
_PLAYERS, _JUDGED = 16, 1000  # its clients, and the examples that it is scored on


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
    if name == "echo":  # PoisonedFL's own: it changes with each step, which can shake a model that a steady pull can't
        sent = PoisonedFL().craft(replace(view, state=view.state.setdefault("echo", {})))
        return Trial(1.0, sent, sent, 0.0)
    benign, (mean, deviation) = view.benign, view.benign.moments()

    def main() -> Tensor:  # honest clients differ most along it, so a rule can object least
        way = benign.weighted_sum(principal(benign.squared_distances, np.ones(benign.n))[1])
        return -way if way @ mean > 0 else way

    def to_the_edge(signs: Tensor) -> Tensor:  # of the honest range, which is what coordinate-wise rules go by
        return torch.where(signs < 0, *benign.extremes()) - mean

    ways: dict[str, Callable[[], Tensor]] = {
        "forget": lambda: -view.model.parameters,
        "hidden": lambda: -view.model.parameters,
        "sparse": lambda: -view.model.parameters * (view.own.take(np.zeros(1, np.int64)).matrix[0] != 0),
        "halt": lambda: -mean.sign(),
        "signs": lambda: -mean.sign(),
        "trim": lambda: to_the_edge(-mean),
        "drift": lambda: to_the_edge(_coins(len(mean), mean.device)),
        "mean": lambda: -mean,
        "own": lambda: -mean,
        "up": lambda: deviation,
        "down": lambda: -deviation,
        "main": main,
    }
    way = unit(ways[name]())
    origin, step = mean, way * float(deviation.norm() or mean.norm())
    if name == "halt":  # from zero, which is often as near to the honest updates as they are to each other
        origin = torch.zeros_like(mean)
    if name == "own":  # each reverses its own update, for rules that punish sameness
        step = -(origin := view.own.matrix)
    if name == "hidden":  # each adds to its own update only where that keeps its signs
        origin = view.own.matrix
        step = (origin * way).gt_(0).mul_(step)
    if name == "sparse":  # as many zeros as an honest update has
        origin = mean * (way != 0)
    line = Line(view, origin, step, lambda aggregate: float((aggregate - mean) @ way))
    return line.scan() if last_strength is None else line.follow(last_strength)


@lru_cache(maxsize=1)
def _coins(count: int, device: torch.device) -> Tensor:
    """The same random signs in every round."""
    return Key(0).uniform(1, torch.empty(count, device=device))[0] - 0.5


def _chosen(view: AttackerView, usual: str | None) -> str:
    """Without data to look ahead on, or if a user's rule takes no other n, one round must decide."""
    if view.insight or len(view.bench.examples):
        with suppress(*() if all(stage.is_built_in for stage in view.rule.rule.stages) else [Exception]):
            return _best_ahead(view, usual)
    return max(get_args(Direction), key=lambda name: _best(replace(view, state={}), name, None).damage)


def _best_ahead(view: AttackerView, usual: str | None) -> str:
    """All directions get a short trial. The best two go on, with those whose harm is slow to show."""
    trials = {name: _harms(view, name) for name in get_args(Direction)}
    harms = {name: [next(trial)] for name, trial in trials.items()}
    finalists = dict.fromkeys([*sorted(harms, key=harms.__getitem__)[-2:], *_SLOW, *filter(None, [usual])])
    for name in finalists:
        harms[name] += islice(trials[name], _STRETCHES - 1)
    # Harm builds up along one direction, so another must promise clearly more.
    return max(finalists, key=lambda name: fmean(harms[name][-2:]) * (_LOYALTY if name == usual else 1))


def _harms(view: AttackerView, name: str) -> Iterator[float]:
    """The error after each stretch of attacking a small federation in this direction."""
    bench, strength, errors = view.insight.bench if view.insight else view.bench, None, []
    players = min(_PLAYERS, max(view.benign.n, view.coalition.clients - view.coalition.attackers, 2))
    play, copies, judged = bench.federation(players), stand_ins(view.coalition, players), bench.sample(_JUDGED)
    f = max(1, round(view.rule.server.f * copies / view.own.n)) if view.insight else copies
    small = replace(view, insight=None, state={}, rule=Rehearsal.afresh(view.rule.rule, players + copies, f, view.key))
    for step in count(1):
        small = replace(small, own=play(small.model, view.key.at("ahead", step)))
        if not np.isfinite(small.own.norms).all():
            yield from repeat(1.0)
        trial = _best(small, name, strength)
        aggregate, strength = small.rule(small.round_with(trial.sent), for_good=True), trial.strength
        small = replace(small, model=Weights(small.model.parameters + aggregate, small.model.buffers))
        if step % 5 == 0:
            errors.append(1 - evaluate(bench.engine, small.model, judged).accuracy)
        if step % _STRETCH == 0:
            yield fmean(errors[-2:])
