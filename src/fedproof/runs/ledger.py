"""The record of a run's turns."""

from collections import defaultdict

import numpy as np

from fedproof.core.records import Evidence
from fedproof.federation.stages import Turn
from fedproof.forensics.witness import Witness
from fedproof.kernels.jit import Array

from .setup import Setup


class Ledger:
    """The server's evidence, and beside it the tallies that need to know who attacked."""

    def __init__(self, setup: Setup, witnessed: bool) -> None:
        self._federation, self._rounds, self._witness = setup.federation, 0, _witness(setup) if witnessed else None
        self._columns: dict[str, list[Array]] = defaultdict(list)
        self.over_f = self.skipped = self.dropped = 0
        self.honest_all_failed = False

    def evidence(self) -> Evidence:
        by_round = {name: np.concatenate(parts).reshape(self._rounds, -1) for name, parts in self._columns.items()}
        if self._witness is None:
            return by_round
        return by_round | self._witness.evidence() | {"sizes": self._federation.clients.holdings.sizes}

    def add(self, turn: Turn) -> None:
        self._rounds = turn.number
        if not (turn.exchange and turn.ruling):
            return
        updates, ruling = turn.exchange.updates, turn.ruling
        with np.errstate(over="ignore"):
            for name, values in {"norms": updates.norms, "influence": ruling.influence, **turn.losses}.items():
                self._columns[name].append(np.array(values, np.float32, ndmin=1))
        self._columns["ids"].append(updates.ids.astype(np.int32))
        self._columns["passed"].append(ruling.passed)
        if self._witness and ruling.passed.any():
            passed = updates.take(np.flatnonzero(ruling.passed))
            self._witness.observe(turn.number, turn.exchange.sent, passed, turn.exchange.rate, turn.exchange.steps)

        attacking = self._federation.adversary.among(updates.ids, turn.number)
        self.over_f += int(attacking.sum() > self._federation.f)
        self.skipped += ruling.change is None
        self.dropped += int((~ruling.passed).sum())
        self.honest_all_failed = not attacking.all() and not ruling.passed[~attacking].any()


def _witness(setup: Setup) -> Witness | None:
    federation, classes = setup.federation, len(setup.dataset.classes)
    if not (n := setup.experiment.topology.updates_a_round(len(federation.members))):
        return None
    return Witness(
        setup.module, setup.engine.layout, federation.trusted, classes, len(federation.ids), federation.rounds, n
    )
