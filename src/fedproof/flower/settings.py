"""What an operator tells the server."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any, Self

from flwr.serverapp.strategy import FedAvg
from pydantic import BeforeValidator, Field, model_validator
from torch import nn

from fedproof.core.errors import InputError
from fedproof.core.settings import Positive, Settings
from fedproof.federation.selection import Selection, Uniform
from fedproof.rules import Pipeline, Robust
from fedproof.rules.pipeline import Stages
from fedproof.training import Training


class Deployment(Settings):
    """The keywords of `RobustStrategy`, beside those of Flower's FedAvg."""

    rule: Stages = (Robust(),)
    """The defence: a rule, or a list of pre-aggregators and then a rule."""
    f: Annotated[int, Field(ge=0)] | None = None
    """Attackers to tolerate. Left out: a fifth of the most nodes that any round has asked."""
    model: nn.Module | None = None
    """The module whose state dict is sent. It tells weights from statistics and frozen parts, and reads `trusted`."""
    trusted: Any = None
    """The server's own examples, as a pair (x, y) or a Dataset. Labels count from 0."""
    classes: tuple[str, ...] | None = None
    """The names of the labels."""
    names: Mapping[int, str] = {}
    """Nodes' names by their id. Left out: those that they were registered with."""
    sizes: Mapping[int | str, Positive] | None = None
    """Nodes' numbers of examples, by name or id. Left out: all count equally. What nodes claim is never used."""
    training: Training | None = None
    """What nodes do in a round, for FLTrust and diagnosis."""
    selection: Annotated[Selection, BeforeValidator(Selection.resolve)] = Uniform()
    """Whom a round asks, if not all."""
    shadow: tuple[Stages, ...] = ()
    """Further rules, which only record whom they would turn down."""
    quarantine: bool = False
    """Whether up to f nodes that diagnosis suspects are no longer asked."""
    keep_updates: bool = False
    """Whether each round's updates are written to the results folder."""
    seed: Annotated[int, Field(ge=0)] | None = None
    """Draws as in a simulation with this seed. Left out: no node can foresee them."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, pipelines in [("rule", [self.defence]), ("shadow", self.shadows)]:
            for pipeline in pipelines:
                if pipeline.needs_trusted_data and self.trusted is None:
                    raise InputError(f"{pipeline.caption()} needs `trusted` data and the `model`", key)
                if pipeline.rule.needs_own_row:
                    raise InputError(f"{pipeline.caption()} is for peers; use clip", key)
        if self.trusted is not None and self.model is None:
            raise InputError("needs the `model` to read it with", "trusted")
        if self.selection != Uniform() and self.trusted is None:
            raise InputError("needs `trusted` data and the `model`", "selection")
        if len(set(self.names.values())) < len(self.names):
            raise InputError("gives two nodes one name", "names")
        return self

    @property
    def defence(self) -> Pipeline:
        return self._with_f(Pipeline(*self.rule))

    @property
    def shadows(self) -> list[Pipeline]:
        return [self._with_f(Pipeline(*stages)) for stages in self.shadow]

    @property
    def fewest_nodes(self) -> int:
        """That the rule can work with."""
        defence = self.defence
        return next((n for n in range(1, 10**4) if defence.f_if_possible(n) is not None), 1)

    @property
    def counts_by_size(self) -> bool:
        """Robust rules give every node the same say."""
        return bool(self.sizes) and getattr(self.rule[-1], "weights", None) == "size"

    @classmethod
    def keys_further_in(cls, key: str) -> list[str]:
        return list(inspect.signature(FedAvg).parameters)

    def _with_f(self, pipeline: Pipeline) -> Pipeline:
        if self.f is not None and pipeline.given_f not in (None, self.f):
            raise InputError(f"is {self.f}, but {pipeline.caption()} has another", "f")
        return pipeline if self.f is None else pipeline.with_f(self.f)
