"""Peers without a server."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import BeforeValidator

from fedproof.core.errors import InputError, TooFewUpdates, blamed_on
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.core.updates import Updates
from fedproof.kernels.cpu_rows import rows_of
from fedproof.kernels.jit import Array
from fedproof.kernels.threads import spread
from fedproof.rules import Mean, ServerView
from fedproof.rules.pipeline import screen
from fedproof.training.layout import Weights

from .failures import Failures, Outages
from .graphs import Graph, WattsStrogatz
from .stages import Federation, Turn
from .topology import Topology

AnyGraph = Annotated[Graph, BeforeValidator(Graph.resolve)]


class Gossip(Topology):
    """Every peer trains a model of its own, and applies the rule to its own update and its neighbours' models.

    Scores are the mean over the honest peers that have not crashed.
    """

    name: ClassVar[str] = "gossip"
    among_peers: ClassVar[bool] = True

    graph: AnyGraph = WattsStrogatz()
    """Who learns from whom."""
    links: AnyGraph | None = None
    """The communication graph, over which a model may take any path. Left out: each edge of `graph` is a link."""
    failures: Failures = Failures()
    """Faults of the links and nodes."""
    shares: Literal["before", "after"] = "after"
    """Whether peers send their model after this round's training, or from before it, as Yar et al. (2023) do.
    With "before" only a peer's own row is new, so rules that discard outliers never learn."""

    def updates_a_round(self, clients: int) -> int:
        return 0

    def models_at_once(self, clients: int) -> int:
        return clients

    def edges(self, ids: Sequence[Id], members: Array, key: Key) -> Array:
        with blamed_on("graph"):
            edges = self.graph.edges(ids, key.at("graph"))
        return edges[np.isin(edges, members).all(axis=1)]

    def rule_sizes(self, members: Array, edges: Array | None) -> set[int]:
        assert edges is not None
        return set((np.bincount(edges[:, 1]) + 1).tolist()) - {1}

    def check(self, federation: Federation) -> None:
        if len(federation.members) < 2:
            raise InputError("gossip needs at least 2 clients")
        if self.failures.rounds and self.failures.rounds[0] > federation.rounds:
            raise InputError(f"would start after the last of the {federation.rounds} rounds", "failures")
        if getattr(self.links, "directed", False):
            raise InputError("a link works both ways; only `graph` can be directed", "links")
        self._outages(federation)

    def gone(self, federation: Federation) -> Array:
        return self._outages(federation).crashed_in(federation.rounds)

    def play(self, federation: Federation, model: Weights, done: int = 0) -> Iterator[Turn]:
        outages, members, peers = self._outages(federation), federation.members, _Peers(federation)
        models, row_of = model.repeated(len(members)), np.searchsorted(members, np.arange(len(federation.ids)))
        for number in range(done + 1, federation.rounds + 1):
            up, edges = outages.at(number)
            changes = _train(federation, models, np.flatnonzero(up[members]), number)
            sent, hears, heard = _transmit(federation, models + changes if self.shares == "after" else models, number)
            edges = row_of[edges]
            edges = edges[heard[edges[:, 0]] & hears[edges[:, 1]]]
            models, tally = peers.mix(_Round(number, models, changes, sent, edges))
            tally["lost"] = outages.edges - len(edges)
            yield Turn(number, models, tally=tally)

    def _outages(self, federation: Federation) -> Outages:
        assert federation.edges is not None
        with blamed_on("links"):
            links = None if self.links is None else self.links.edges(federation.ids, federation.key.at("graph"))
        return Outages(self.failures, federation.ids, federation.edges, links, federation.key.at("failures"))


@dataclass(frozen=True)
class _Round:
    """Everything is by row: a member's place among the members."""

    number: int
    models: Weights
    changes: Weights  # from each one's own training
    sent: Weights
    edges: Array  # over which a model arrives


def _train(federation: Federation, models: Weights, rows: Array, number: int) -> Weights:
    if len(rows) == len(federation.members):
        return federation.train(models, federation.members, number)
    changes, index = (
        Weights(torch.zeros_like(models.parameters), torch.zeros_like(models.buffers)),
        torch.as_tensor(rows),
    )
    if len(rows):
        trained = federation.train(models[index], federation.members[rows], number)
        changes.parameters[index], changes.buffers[index] = trained.parameters, trained.buffers
    return changes


def _transmit(federation: Federation, models: Weights, number: int) -> tuple[Weights, Array, Array]:
    """The models as delivered, and masks of who hears and who is heard. To an eavesdropper, their mean is global."""
    members, network = federation.members, federation.network
    if not network.wiretaps:
        return models, np.ones(len(members), bool), np.ones(len(members), bool)
    centre, delivered = Weights(models.parameters.mean(dim=0), models.buffers.mean(dim=0)), models.parameters.clone()
    hears, heard = network.passes(centre, members, number)
    rows = np.flatnonzero(heard)
    network.eavesdrop(centre, Updates.of(delivered - centre.parameters, members).take(rows))
    for row, vector in network.substitutes(Updates.of(models.parameters, members), number).items():
        delivered[row] = vector
    return Weights(delivered, models.buffers), hears, heard


class _Peers:
    """Each peer's rule, with a state of its own."""

    def __init__(self, federation: Federation) -> None:
        assert federation.edges is not None
        self._federation, self._sizes = federation, federation.clients.holdings.sizes[federation.members]
        defence, degrees = federation.defence, np.bincount(federation.edges[:, 1], minlength=len(federation.ids))
        self._f = [defence.f_if_possible(degree + 1) for degree in degrees[federation.members].tolist()]
        self._states: list[dict[str, Any]] = federation.memory.setdefault("rules", [{} for _ in self._f])
        self._plain = defence.rule if isinstance(defence.rule, Mean) and not defence.pre_aggregators else None

    def mix(self, now: _Round) -> tuple[Weights, Counter[str]]:
        """Attackers have no reason to defend themselves, so they take the plain mean."""
        federation = self._federation
        finite, buffers = np.isfinite(Updates.of(now.sent.parameters).norms), Updates.of(now.sent.buffers)
        if buffers.d:
            finite &= federation.clients.engine.layout.are_sound(buffers, Weights(now.sent.parameters, buffers.zeros()))
        attacking = federation.adversary.among(federation.members, now.number)
        hostile = np.bincount(now.edges[:, 1], attacking[now.edges[:, 0]], len(finite))
        overrun = (hostile > np.array(self._f, float)) & ~attacking
        tally = Counter(dropped=int((~finite[now.edges[:, 0]]).sum()), over_f=int(overrun.any()))
        mixed = self._means(now, now.edges[finite[now.edges[:, 0]]])
        if self._plain is None:
            neighbours = np.split(
                now.edges[np.argsort(now.edges[:, 1], kind="stable"), 0],
                np.bincount(now.edges[:, 1], minlength=len(finite)).cumsum()[:-1],
            )
            defended = [row for row in np.flatnonzero(~attacking).tolist() if len(neighbours[row])]
            alone: list[int] = []

            def defend(row: int) -> None:
                try:
                    change = self._decide(now, row, neighbours[row])
                except TooFewUpdates:
                    change = now.changes[row]
                    alone.append(row)
                for out, model, step in zip(mixed[row].parts, now.models[row].parts, change.parts, strict=True):
                    torch.add(model, step, out=out)

            spread(defend, defended)
            tally["skipped"] = len(alone)
        return mixed, tally

    def _means(self, now: _Round, edges: Array) -> Weights:
        """One sparse product of the mixing matrix and the models."""
        sizes = self._sizes if self._plain and self._plain.weights == "size" else np.ones(len(self._sizes))
        totals = sizes + np.bincount(edges[:, 1], sizes[edges[:, 0]], len(sizes))
        shares, own = sizes[edges[:, 0]] / totals[edges[:, 1]], sizes / totals
        parts = zip(now.sent.parts, now.models.parts, now.changes.parts, strict=True)
        return Weights(*(rows_of(sent).mix(edges, shares, own, model, change) for sent, model, change in parts))

    def _decide(self, now: _Round, row: int, neighbours: Array) -> Weights:
        """The change that a peer's rule makes to its model."""
        if (f := self._f[row]) is None:
            raise TooFewUpdates("the peer has too few neighbours")
        federation, key = self._federation, self._federation.key.at("rule", now.number, row)
        rows = key.numpy().permutation(np.append(neighbours, row))  # a row's place must not hint at who attacks
        own, seen, model = int(np.argmax(rows == row)), now.sent[torch.as_tensor(rows)], now.models[row]
        for others, start, change in zip(seen.parts, model.parts, now.changes[row].parts, strict=True):
            others.sub_(start)[own] = change
        updates, buffers = (Updates.of(part, federation.members[rows], self._sizes[rows]) for part in seen.parts)
        screened = screen(updates, f, federation.clients.engine.layout.are_sound(buffers, model) if buffers.d else True)
        place = int(np.searchsorted(screened.kept, own)) if own in screened.kept else None
        with np.errstate(invalid="ignore", over="ignore"):
            view = ServerView(screened.f, now.changes.parameters[row], key, self._states[row], place)
            step = federation.defence.decide(screened.updates, view).aggregate
        return Weights(step, federation.defence.combine_buffers(buffers.take(screened.kept)) if buffers.d else step[:0])
