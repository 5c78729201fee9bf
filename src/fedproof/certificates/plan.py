"""The spec's [certify] table."""

from collections.abc import Sequence
from itertools import combinations
from math import comb
from typing import Annotated, Literal

from pydantic import Field

from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.core.records import EnsembleKind, Id
from fedproof.core.settings import Count, OneOrMore, Settings

from .ensemble import Ensemble

_MAX_MODELS = 10_000


class Certify(Settings):
    """The ensemble that `certify` trains."""

    method: Literal["subsets", "groups"] = "subsets"
    """Members train on subsets of k clients, or on disjoint groups that follow from a hash of each client's id."""
    k: Count | None = None
    """Clients in a member; for groups, on average. Left out: a tenth of the clients, but at most 10."""
    models: Annotated[Count, Field(le=_MAX_MODELS)] | None = None
    """The most members to train. Left out: 500 subsets, or clients / k groups. Without k, the number of groups."""
    alpha: Annotated[float, Field(ge=1e-9, lt=1)] = 0.001
    """The chance that any certificate from sampled subsets is wrong."""
    other_k: Annotated[tuple[Count, ...], OneOrMore, Field(max_length=8)] = ()
    """Further values of k, each of which trains an ensemble for the report to compare."""

    def others(self) -> list["Certify"]:
        return [self.but(k=k, models=None if self.method == "groups" else self.models) for k in self.other_k]

    def ensemble(self, ids: Sequence[Id], key: Key) -> Ensemble:
        """Raising `models` keeps the subsets drawn so far."""
        clients, k, models = len(ids), self.k or min(10, max(1, len(ids) // 10)), self.models or 500
        if k > clients:
            raise InputError(f"{k} is more than the {clients} clients that there are", "k")
        if max(self.other_k, default=0) > clients:
            raise InputError(f"{max(self.other_k)} is more than the {clients} clients that there are", "other_k")
        kind: EnsembleKind
        if self.method == "groups":
            groups = self.models if self.models and not self.k else min(clients // k, self.models or _MAX_MODELS)
            kind, members = "groups", _hashed(ids, groups)
            k = round(clients / len(members))
        elif comb(clients, k) <= models:
            kind, members = "exact", list(map(list, combinations(ids, k)))
        else:
            draws = (key.at("subset", place).numpy().choice(clients, k, replace=False) for place in range(models))
            kind, members = "sampled", [[ids[number] for number in sorted(drawn)] for drawn in draws]
        return Ensemble(kind=kind, clients=clients, k=k, alpha=self.alpha, members=members)


def _hashed(ids: Sequence[Id], groups: int) -> list[list[Id]]:
    """A client's group depends on its own id alone. A group that nobody falls into has no member."""
    found: dict[int, list[Id]] = {}
    for client in ids:
        found.setdefault(Key(0).at("group", client).value % groups, []).append(client)
    return [found[group] for group in sorted(found)]
