"""Screening, then any pre-aggregators, then a rule."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from torch import Tensor

from fedproof.core.errors import InputError, NotApplicable, TooFewUpdates
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array

from .base import Decision, PreAggregator, Rule, ServerView, Stage
from .conversion import Converted
from .mean import Mean


@dataclass(frozen=True)
class Screened:
    updates: Updates  # those that passed
    kept: Array  # their positions
    f: int


def screen(updates: Updates, f: int, sound: Array | bool = True) -> Screened:
    """Drop updates that are not finite or not `sound`. Each lowers f by one, but never below 1."""
    kept = np.flatnonzero(np.isfinite(updates.norms) & sound)
    dropped = updates.n - len(kept)
    return Screened(updates.take(kept) if dropped else updates, kept, max(f - dropped, min(f, 1)))


class Pipeline:
    """Pre-aggregators and a rule that share one f. It is called like a rule."""

    def __init__(self, *stages: Any) -> None:
        self.stages = tuple(Stage.resolve(stage) for stage in stages)
        if not self.stages:
            raise InputError("the list is empty; name a rule")
        *first, last = self.stages
        if not isinstance(last, Rule):
            raise InputError(f'{last.caption()} only prepares updates; add a rule, as in ["{last.name}", "mean"]')
        for stage in first:
            if not isinstance(stage, PreAggregator):
                raise InputError(f"{stage.caption()} is a rule, so it must come last and be the only one")
        given = {stage.f for stage in self.stages if stage.f is not None}
        if len(given) > 1:
            raise InputError(f"a pipeline has one f, but this one has {sorted(given)}")
        self.rule = last
        self.pre_aggregators = [stage for stage in first if isinstance(stage, PreAggregator)]
        self._built_in = all(stage.is_built_in for stage in self.stages)
        self.given_f = given.pop() if given else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self.stages == other.stages

    @property
    def needs_trusted_data(self) -> bool:
        return any(stage.needs_trusted_data for stage in self.stages)

    def caption(self, without: tuple[str, ...] = ()) -> str:
        return "+".join(stage.caption(without) for stage in self.stages)

    def bare_caption(self) -> str:
        return "+".join(stage.bare_caption() for stage in self.stages)

    def uses_f(self, n: int) -> bool:
        return any(stage.limit(n) is not None for stage in self.stages)

    def choose_f(self, n: int) -> int:
        """The f for rounds of n clients. Raises NotApplicable if the pipeline can't work with so few."""
        limits = [limit for stage in self.stages if (limit := stage.limit(n)) is not None]
        f = max(1, min([-(-n // 5), *limits])) if self.given_f is None else self.given_f
        for stage in self.stages:
            stage.check(n)
            if (limit := stage.limit(n)) is not None and f > limit:
                remedy = f"lower f to {limit} or use more clients" if limit > 0 else "use more clients or another rule"
                raise NotApplicable(f"{_unmet(stage, n, f)}; {remedy}")
        return f

    def f_if_possible(self, n: int) -> int | None:
        try:
            return self.choose_f(n)
        except NotApplicable:
            return None

    def decide(self, updates: Updates, server: ServerView) -> Decision:
        """The updates must have been screened."""
        if updates.n == 0:
            raise TooFewUpdates("no update is finite")
        for stage in self.stages:
            if (limit := stage.limit(updates.n)) is not None and server.f > limit:
                raise TooFewUpdates(f"after screening, {_unmet(stage, updates.n, server.f)}")
        traces = []
        with nullcontext() if self._built_in else server.key.seeding_globals():
            for pre_aggregator in self.pre_aggregators:
                prepared = pre_aggregator.prepare(updates, server)
                updates = prepared.updates
                traces.append(prepared.trace_back)
            decision = self.rule.combine(updates, server)
        decision = decision if isinstance(decision, Decision) else Decision(decision)
        aggregate, explain = decision.aggregate, decision.explain
        if not self._built_in:
            aggregate = updates.accepted(aggregate, self.rule.caption())
        if explain is None:
            return Decision(aggregate)
        return Decision(aggregate, lambda: reduce(lambda shares, trace: trace(shares), traces[::-1], explain()))

    def combine_buffers(self, buffers: Updates) -> Tensor:
        # Pre-aggregators do not see buffers, so a mean behind one must not average them unguarded.
        return Rule.combine_buffers(self.rule, buffers) if self.pre_aggregators else self.rule.combine_buffers(buffers)

    def __call__(self, updates: Any, *, sizes: Any = None, reference: Any = None) -> Any:
        given = Converted(updates, sizes)
        f = self.choose_f(given.updates.n)
        if self.stages[0].shows_every_row and given.well_formed.all():
            with np.errstate(invalid="ignore"):
                aggregate = self.rule.combine(given.updates, ServerView(f)).aggregate
            if np.isfinite(Updates.of(aggregate[None]).norms).all():  # which spares screening its pass over memory
                return given.like_one(aggregate)
        screened = screen(given.updates, f, given.well_formed)
        return given.like_one(self.decide(screened.updates, ServerView(screened.f, given.vector(reference))).aggregate)


def prepare_alone(stage: PreAggregator, updates: Any) -> Any:
    given = Converted(updates)
    screened = screen(given.updates, Pipeline(stage, Mean()).choose_f(given.updates.n), given.well_formed)
    if screened.updates.n == 0:
        raise TooFewUpdates("no update is finite")
    return given.like_all(stage.prepare(screened.updates, ServerView(screened.f)).updates.matrix)


def _unmet(stage: Stage, n: int, f: int) -> str:
    return f"{stage.caption(without=('f',))} needs {stage.condition or 'more updates'}, but n = {n} and f = {f}"
