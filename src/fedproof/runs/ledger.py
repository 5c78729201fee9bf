"""The record of a run's turns."""

from collections import defaultdict

import numpy as np

from fedproof.core.records import Evidence
from fedproof.federation.stages import Turn
from fedproof.kernels.jit import Array

from .setup import Setup


class Ledger:
    """The server's evidence, and beside it the tallies that need to know who attacked."""

    def __init__(self, setup: Setup, in_full: bool) -> None:
        self._federation, self._rounds = setup.federation, 0
        self._columns: dict[str, list[Array]] = defaultdict(list)
        self.over_f = self.skipped = self.dropped = 0
        self.honest_all_failed = False

    def evidence(self) -> Evidence:
        return {name: np.concatenate(parts).reshape(self._rounds, -1) for name, parts in self._columns.items()}

    def add(self, turn: Turn) -> None:
        self._rounds = turn.number
        if not (turn.exchange and turn.ruling):
            return
        updates, ruling = turn.exchange.updates, turn.ruling
        with np.errstate(over="ignore"):
            self._columns["norms"].append(updates.norms.astype(np.float32))
        self._columns["ids"].append(updates.ids.astype(np.int32))
        self._columns["passed"].append(ruling.passed)
        self._columns["influence"].append(ruling.influence.astype(np.float32))
        attacking = self._federation.adversary.among(updates.ids, turn.number)
        self.over_f += int(attacking.sum() > self._federation.f)
        self.skipped += ruling.change is None
        self.dropped += int((~ruling.passed).sum())
        self.honest_all_failed = not attacking.all() and not ruling.passed[~attacking].any()
