"""The spec's `audit` table."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from fedproof.attacks import ALIE, Attack, ClientAttack
from fedproof.core.errors import InputError
from fedproof.core.settings import Settings, Table, listed
from fedproof.data.clients import Clients
from fedproof.rules import PreAggregator, Rule
from fedproof.rules.pipeline import Stages


def _attacks(value: Any) -> list[Any]:
    return [entry for entry in listed(value) if entry not in ("none", {"name": "none"})]


AnyAttack = Annotated[Attack, BeforeValidator(Attack.resolve)]
Attacks = Annotated[tuple[AnyAttack, ...], BeforeValidator(_attacks)]


def _expanded(value: Any, everything: list[Any]) -> list[Any]:
    return [part for entry in listed(value) for part in (everything if entry == "all" else [entry])]


def _with_all_rules(value: Any) -> list[Any]:
    alone = [name for name, rule in Rule.catalogue().items() if not rule.needs_own_row]
    prepared = [[name, "trimmed-mean"] for name in PreAggregator.catalogue() if name not in ("clip", "noise")]
    return _expanded(value, [*alone, ["clip", "mean"], ["clip", "noise", "mean"], *prepared])


def _with_all_attacks(value: Any) -> list[Any]:
    return _attacks(_expanded(value, [*ClientAttack.catalogue(), ALIE(z="search")]))


def _search_space(value: Any) -> bool | Table:
    if isinstance(value, bool):
        return value
    if not isinstance(value, Mapping):
        raise InputError('should be true, or a table such as { budget = 8, "training.lr" = [0.1, 1.0] }')
    return dict(value)


class Audit(Settings):
    """What `audit` compares. It takes the place of `rule` and `attacks`."""

    rules: Annotated[tuple[Stages, ...], BeforeValidator(_with_all_rules), Field(min_length=1)] | None = None
    """Rules, tables or pipelines, or "all". Left out: the standard ones, and the spec's own `rule`."""
    attacks: Annotated[tuple[AnyAttack, ...], BeforeValidator(_with_all_attacks)] | None = None
    """Attacks or tables, or "all"; a clean column is always added. Left out: the standard ones, and the spec's own."""
    attackers: Clients | None = None
    """A share, a count or a list of ids. Left out: those of the spec's first attack, or else 0.2."""
    seeds: Annotated[int, Field(ge=1, le=1000)] = 3
    """Runs of each cell, with seeds counting up from `seed`."""
    tune: Annotated[bool | Table, PlainValidator(_search_space)] = False
    """Whether settings are first searched for each rule; or a table of the `budget` and of dotted keys with values."""
    breakdown: bool = True
    """Whether to search for the smallest share of attackers that costs each rule more than 10 points."""
