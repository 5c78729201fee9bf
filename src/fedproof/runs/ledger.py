"""The record of a run's turns."""

from collections import Counter
from typing import Any

import numpy as np

from fedproof.core.records import Evidence, Identification
from fedproof.core.state import Stateful
from fedproof.federation.stages import Exchange, Ruling, Turn
from fedproof.forensics.witness import Witness
from fedproof.kernels.jit import Array

from .setup import Setup


class Ledger(Stateful):
    """The server's evidence, and beside it the tallies that need to know who attacked."""

    kept = ("_rounds", "_witness", "_columns", "_found", "tally", "honest_all_failed")

    def __init__(self, setup: Setup, witnessed: bool) -> None:
        self._federation, self._rounds, self._witness = setup.federation, 0, _witness(setup) if witnessed else None
        self._columns: dict[str, list[Array]] = {}
        self._holders = None if setup.cast.target is None else setup.cast.holders(setup.cast.target)
        self._asked = setup.experiment.topology.models_at_once(len(setup.federation.members))
        self._found: list[int] = []
        self.tally: Counter[str] = Counter()
        self.honest_all_failed = False

    def state(self) -> dict[str, Any]:
        self._columns = {name: [np.concatenate(parts)] for name, parts in self._columns.items()}
        return super().state()

    def evidence(self) -> Evidence:
        found = {name: np.concatenate(parts).reshape(self._rounds, -1) for name, parts in self._columns.items()}
        if self._federation.edges is not None:
            found["edges"] = self._federation.edges.astype(np.int32)
        if self._witness:
            found |= self._witness.evidence() | {"sizes": self._federation.sizes}
        return found

    def identification(self) -> Identification | None:
        if not self._found or self._holders is None:
            return None
        holders, clients = int(self._holders.sum()), len(self._federation.members)
        rounds = clients / self._asked * sum(1 / k for k in range(1, holders + 1)) if self._asked < clients else 1
        return Identification(
            holders=holders, found=self._found, by_chance=holders**2 / clients, rounds_to_see_all=rounds
        )

    def add(self, turn: Turn) -> None:
        self._rounds = turn.number
        self.tally += turn.tally
        if turn.ends_round and self._holders is not None and not self._holders.all():
            guesses = (wiretap.tap.suspects(self._holders.sum()) for wiretap in self._federation.network.wiretaps)
            self._found += [int(self._holders[guess].sum()) for guess in guesses if guess is not None][:1]
        if turn.exchange and turn.ruling:
            self._record(turn, turn.exchange, turn.ruling)

    def _record(self, turn: Turn, exchange: Exchange, ruling: Ruling) -> None:
        def by_asked(values: Array, absent: float) -> Array:
            row = np.full(len(exchange.asked), absent, np.float32)
            with np.errstate(over="ignore"):
                row[exchange.arrived] = values
            return row

        updates = exchange.updates
        row = {
            "ids": exchange.asked.astype(np.int32),
            "arrived": exchange.arrived,
            "passed": by_asked(ruling.passed, 0) > 0,
        }
        row |= {"norms": by_asked(updates.norms, np.nan), "influence": by_asked(ruling.influence, 0)}
        for name, values in (row | {name: np.array([loss], np.float32) for name, loss in turn.losses.items()}).items():
            self._columns.setdefault(name, []).append(values)
        if self._witness and ruling.passed.any():
            passed = updates.take(np.flatnonzero(ruling.passed))
            self._witness.observe(turn.number, exchange.sent, passed, exchange.rate, exchange.steps)

        attacking = self._federation.adversary.among(updates.ids, turn.number)
        self.tally.update(over_f=int(attacking.sum() > self._federation.f), skipped=int(ruling.change is None))
        self.tally.update(dropped=int((~ruling.passed).sum()), lost=int((~exchange.arrived).sum()))
        self.honest_all_failed = not attacking.all() and not ruling.passed[~attacking].any()


def _witness(setup: Setup) -> Witness | None:
    federation, classes = setup.federation, len(setup.dataset.classes)
    if not (n := setup.experiment.topology.updates_a_round(len(federation.members))):
        return None
    return Witness(
        setup.module, setup.engine.layout, federation.trusted, classes, len(federation.ids), federation.rounds, n
    )
