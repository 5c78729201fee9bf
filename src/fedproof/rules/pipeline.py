"""Screening, then any pre-aggregators, then a rule."""

import copy
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator
from torch import Tensor

from fedproof.core.errors import InputError, NotApplicable, TooFewUpdates
from fedproof.core.keys import Key
from fedproof.core.settings import listed
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array

from .base import Decision, PreAggregator, Rule, ServerView, Stage
from .clip import Clip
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
        self._rest = Pipeline(*self.stages[1:]) if first else None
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

    def limit(self, n: int) -> int:
        """The largest f that all stages allow."""
        return min([n, *(limit for stage, rows in self._fed(n) if (limit := stage.limit(rows)) is not None)])

    def choose_f(self, n: int) -> int:
        """The f for rounds of n clients. Raises NotApplicable if the pipeline can't work with so few."""
        f = max(1, min(-(-n // 5), self.limit(n))) if self.given_f is None else self.given_f
        for stage, rows in self._fed(n):
            if (limit := stage.limit(rows)) is not None and f > limit:
                remedy = f"lower f to {limit} or use more clients" if limit > 0 else "use more clients or another rule"
                raise NotApplicable(f"{_unmet(stage, rows, f)}{' after bucketing' * (rows < n)}; {remedy}")
            stage.check(rows, f)
        return f

    def with_f(self, f: int) -> "Pipeline":
        """With this f, unless it has one."""
        return self if self.given_f is not None else Pipeline(*self.stages[:-1], self.rule.but(f=f))

    def f_if_possible(self, n: int) -> int | None:
        try:
            return self.choose_f(n)
        except NotApplicable:
            return None

    def decide(self, updates: Updates, server: ServerView) -> Decision:
        """The updates must have been screened."""
        if updates.n == 0:
            raise TooFewUpdates("no usable update arrived")
        for stage, rows in self._fed(updates.n):
            if (limit := stage.limit(rows)) is not None and server.f > limit:
                raise TooFewUpdates(f"after screening, {_unmet(stage, rows, server.f)}")
        with nullcontext() if self._built_in else server.key.seeding_globals():
            return self._combine(updates, server) if self._rest is None else self._prepare(self._rest, updates, server)

    def rehearse(self, updates: Updates, server: ServerView, state: dict[str, Any] | None = None) -> Tensor:
        """The aggregate, or zero if there is none. It works on `state`, or else on a copy of the server's."""
        rule = self
        if state is None:  # ours replace what they keep, but a user's may change it, or keep it in attributes
            rule, state = (self, dict(server.state)) if self._built_in else copy.deepcopy((self, server.state))
        try:
            return rule.decide(updates, replace(server, state=state)).aggregate
        except TooFewUpdates:
            return updates.zeros()

    def capped(self, server: ServerView, n: int) -> ServerView:
        return replace(server, f=max(0, min(server.f, self.limit(n))))

    def _combine(self, updates: Updates, server: ServerView) -> Decision:
        decision = self.rule.combine(updates, server)
        decision = decision if isinstance(decision, Decision) else Decision(decision)
        if self._built_in:
            return decision
        return Decision(updates.accepted(decision.aggregate, self.rule.caption()), decision.explain)

    def _prepare(self, rest: "Pipeline", updates: Updates, server: ServerView) -> Decision:
        tried = replace(server, rest=lambda some: rest.rehearse(some, rest.capped(server, some.n)))
        prepared = self.pre_aggregators[0].prepare(updates, tried)
        decision = rest.decide(
            prepared.updates, rest.capped(server, prepared.updates.n) if prepared.filtered else server
        )
        aggregate, explain = decision.aggregate, decision.explain
        aggregate = aggregate if prepared.added is None else aggregate + prepared.added
        return Decision(aggregate, (lambda: prepared.trace_back(explain())) if explain else None)

    def _fed(self, n: int) -> Iterator[tuple[Stage, int]]:
        """Each stage, with the number of updates that reach it."""
        for stage in self.stages:
            yield stage, n
            n = stage.rows_from(n)

    def combine_buffers(self, buffers: Updates) -> Tensor:
        bounds = [stage.norm for stage in self.stages if isinstance(stage, Clip) and stage.norm]
        if bounds and buffers.n < 3:  # too few for a median to outvote anybody, as in a relay
            return Rule.combine_buffers(self.rule, buffers).clamp(-min(bounds), min(bounds))
        # Pre-aggregators do not see buffers, so a mean behind one must not average them unguarded.
        return Rule.combine_buffers(self.rule, buffers) if self.pre_aggregators else self.rule.combine_buffers(buffers)

    def __call__(
        self, updates: Any, *, sizes: Any = None, reference: Any = None, state: dict[str, Any] | None = None,
        score: Callable[[Any], tuple[float, float]] | None = None, seed: int = 0,
    ) -> Any:  # fmt: skip
        """`sizes` are the clients' numbers of examples, and `reference` is the server's own update.

        A rule with a memory keeps it in the dict `state`, and one that draws takes `seed`. `score` gives an
        aggregate's error and loss on trusted data.
        """
        given = Converted(updates, sizes)
        f = self.choose_f(given.updates.n)
        if self.stages[0].shows_every_row and given.well_formed.all():
            with np.errstate(invalid="ignore"):
                aggregate = self.rule.combine(given.updates, ServerView(f)).aggregate
            if np.isfinite(Updates.of(aggregate[None]).norms).all():  # which spares screening its pass over memory
                return given.like_one(aggregate)
        screened = screen(given.updates, f, given.well_formed)
        judge = (lambda step: score(given.like_one(step))) if score else None
        server = ServerView(screened.f, given.vector(reference), Key(seed), {} if state is None else state, score=judge)
        return given.like_one(self.decide(screened.updates, server).aggregate)


def prepare_alone(stage: PreAggregator, updates: Any, key: Key) -> Any:
    given = Converted(updates)
    screened = screen(given.updates, Pipeline(stage, Mean()).choose_f(given.updates.n), given.well_formed)
    if screened.updates.n == 0 or (screened.f > (stage.limit(screened.updates.n) or 0) and stage.condition):
        raise TooFewUpdates("too few updates are finite")
    prepared = stage.prepare(screened.updates, ServerView(screened.f, key=key))
    return given.like_all(
        prepared.updates.matrix if prepared.added is None else prepared.updates.matrix + prepared.added
    )


def _unmet(stage: Stage, n: int, f: int) -> str:
    return f"{stage.caption(without=('f',))} needs {stage.condition or 'more updates'}, but n = {n} and f = {f}"


def stages_of(value: Any) -> list[Stage]:
    return list(value.stages) if isinstance(value, Pipeline) else [Stage.resolve(stage) for stage in listed(value)]


Stages = Annotated[tuple[Stage, ...], BeforeValidator(lambda value: Pipeline(*stages_of(value)).stages)]
