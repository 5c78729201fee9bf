"""What a rule receives, what it returns, and the classes to derive one from."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field
from torch import Tensor

from fedproof.core.component import Component
from fedproof.core.keys import Key
from fedproof.core.settings import Table
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array


@dataclass(frozen=True)
class ServerView:
    """All that a rule knows besides the updates."""

    f: int  # how many of them it should tolerate being hostile
    reference: Tensor | None = None  # the server's own update, for a rule that needs trusted data
    key: Key = field(default_factory=lambda: Key(0))  # for this round's random draws
    state: dict[str, Any] = field(default_factory=dict)  # whatever the rule puts here lasts until its next round
    own: int | None = None  # among peers, the row of this peer's own update
    score: Callable[[Tensor], tuple[float, float]] | None = None  # error and loss on trusted data after such a step
    rest: Callable[[Updates], Tensor] | None = None  # for a pre-aggregator, a trial of the stages after it


@dataclass(frozen=True)
class Decision:
    """The aggregate, and how much each update counted."""

    aggregate: Tensor
    explain: Callable[[], Array] | None = None  # deferred, since an attacker's search never asks

    @classmethod
    def weighted(cls, updates: Updates, weights: Array) -> Self:
        """The weighted mean of the updates."""
        return cls(updates.weighted_sum(weights / weights.sum()), lambda: weights)

    @classmethod
    def pick(cls, updates: Updates, positions: Array | np.intp) -> Self:
        """The mean of the chosen updates."""
        return cls.weighted(updates, np.bincount(np.atleast_1d(positions), minlength=updates.n))

    @cached_property
    def influence(self) -> Array | None:
        """Each update's share, summing to 1 (or to 0 if none counted). None if the rule does not say."""
        if self.explain is None:
            return None
        shares = self.explain()
        return shares / (shares.sum() or 1)


@dataclass(frozen=True)
class Prepared:
    """A pre-aggregator's output, and how to trace influence on it back to the input."""

    updates: Updates
    trace_back: Callable[[Array], Array]
    filtered: bool = False  # so f is lowered as far as the stages after it need
    added: Tensor | None = None  # to the rule's result


class Stage(Component):
    """A step of the server's defence: a rule, or a pre-aggregator before one."""

    kind: ClassVar[str] = "rule"
    needs_trusted_data: ClassVar[bool] = False
    needs_own_row: ClassVar[bool] = False  # so it works only among peers
    needs_a_server: ClassVar[bool] = False  # so it does not work among peers
    remembers_clients: ClassVar[bool] = False  # so it keeps a vector for each
    compares_pairs: ClassVar[bool] = False  # so its memory grows with n squared
    shows_every_row: ClassVar[bool] = False  # so a finite result proves that every update is finite
    condition: ClassVar[str] = ""  # `limit` in words
    tunable: ClassVar[dict[str, list[Any]]] = {}  # settings, with the values that an audit's `tune` may try

    f: Annotated[int, Field(ge=0)] | None = None
    """Attackers to tolerate. Left out: a fifth of the clients in a round, capped at the rule's limit."""

    def limit(self, n: int) -> int | None:
        """The largest f that n updates allow, or None if f plays no part."""
        return None

    def check(self, n: int, f: int) -> None:
        """Raise NotApplicable if it is impossible with n updates for another reason."""

    def rows_from(self, n: int) -> int:
        """How many updates it passes on."""
        return n

    @classmethod
    def adopt(cls, target: Any, keys: Table) -> Any:
        from .own import FunctionRule

        return FunctionRule.around(target, keys) if callable(target) else super().adopt(target, keys)


class Rule(Stage):
    """Turns n updates into one. Implement `combine`; screening and conversion are done for you."""

    @abstractmethod
    def combine(self, updates: Updates, server: ServerView) -> Decision: ...

    def combine_buffers(self, buffers: Updates) -> Tensor:
        """Running statistics take the median, which attackers cannot push outside the honest range."""
        return buffers.trimmed_mean((buffers.n - 1) // 2)

    def __call__(self, updates: Any, **known: Any) -> Any:
        """Aggregate an (n, d) tensor or array, or a list of vectors or state dicts, into one of the same type.

        It takes the keywords of `Pipeline.__call__`.
        """
        from .pipeline import Pipeline

        return Pipeline(self)(updates, **known)


class NeedsAMajority(Stage):
    condition: ClassVar[str] = "n >= 2f + 1"

    def limit(self, n: int) -> int:
        return (n - 1) // 2


class HonestMajority(NeedsAMajority, Rule):
    pass


class PreAggregator(Stage):
    """Transforms the updates before a rule sees them. Implement `prepare`."""

    @abstractmethod
    def prepare(self, updates: Updates, server: ServerView) -> Prepared: ...

    def __call__(self, updates: Any, *, seed: int = 0) -> Any:
        """Transform an (n, d) tensor or array, or a list of vectors or state dicts, into the same type."""
        from .pipeline import prepare_alone

        return prepare_alone(self, updates, Key(seed))
