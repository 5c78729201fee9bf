"""The attackers of a federation. Only this file and the scoring know who they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from fedproof.attacks.base import Attack, AttackerView, Coalition, DataAttack, Insight, UpdateAttack
from fedproof.core.errors import InputError, NotApplicable, blamed_on
from fedproof.core.keys import Key
from fedproof.core.updates import Updates
from fedproof.data.clients import choose
from fedproof.kernels.jit import Array
from fedproof.training.local import Tamper


@dataclass(frozen=True)
class _Gang:
    attack: Attack
    members: Array  # a mask over all clients
    coalition: Coalition


class Adversary:
    def __init__(self, attacks: Sequence[Attack], clients: int, classes: int, rounds: int, key: Key) -> None:
        self._key, self._gangs = key, []
        with blamed_on("clients"):
            chosen = choose([attack.clients for attack in attacks], key.numpy().permutation(clients))
        for index, (attack, ids) in enumerate(zip(attacks, chosen, strict=True)):
            if len(ids):
                gang = _Gang(attack, np.bincount(ids, minlength=clients) > 0, Coalition(len(ids), clients, classes))
                with blamed_on(index):
                    self._check(gang, rounds)
                self._gangs.append(gang)
        self.ids = sorted({client for ids in chosen for client in ids.tolist()})

    def among(self, ids: Array, round_number: int) -> Array:
        """Which of these clients attack in this round."""
        return np.any([gang.members[ids] for gang in self._active(round_number)] or [np.zeros(len(ids))], axis=0)

    def tampering(self, ids: Array, round_number: int) -> dict[int, Tamper]:
        """What each of these clients does to its batches."""
        tampering: dict[int, Tamper] = {}
        for gang in self._active(round_number):
            if isinstance(gang.attack, DataAttack):
                poison = partial(gang.attack.poison, classes=gang.coalition.classes)
                for client in ids[gang.members[ids]].tolist():
                    tampering[client] = _then(tampering[client], poison) if client in tampering else poison
        return tampering

    def craft(self, honest: Updates, round_number: int, aggregate: Callable[[Updates], Tensor], f: int) -> None:
        """Overwrite the attackers' rows in the matrix behind `honest`."""
        crafted = []
        for index, gang in enumerate(self._active(round_number)):
            rows = np.flatnonzero(gang.members[honest.ids])
            if isinstance(gang.attack, UpdateAttack) and len(rows):
                insight = None
                if gang.attack.sees_everything:
                    benign = np.flatnonzero(~self.among(honest.ids, round_number))
                    insight = Insight(honest, honest.take(benign) if len(benign) else None, aggregate, f)
                view = AttackerView(honest.take(rows), gang.coalition, self._key.at(round_number, index), insight)
                with np.errstate(all="ignore"):  # a diverging run hands attacks infinities
                    crafted.append((rows, gang.attack.craft(view)))
        for rows, vectors in crafted:  # only now, so that no attack sees another's work as honest
            for row, vector in zip(rows.tolist(), vectors.expand(len(rows), -1), strict=True):
                honest.matrix[row] = vector

    def _active(self, round_number: int) -> list[_Gang]:
        return [gang for gang in self._gangs if gang.attack.is_active(round_number)]

    def _check(self, gang: _Gang, rounds: int) -> None:
        attack = gang.attack
        attack.check(gang.coalition)
        first = attack.rounds[0] if attack.rounds else 1
        if first > rounds:
            raise NotApplicable(f"{attack.name} would start in round {first}, but there are only {rounds}", "rounds")
        for other in self._gangs:
            together = other.attack.is_active(first) or attack.is_active((other.attack.rounds or (1,))[0])
            both_craft = isinstance(attack, UpdateAttack) and isinstance(other.attack, UpdateAttack)
            if together and both_craft and (shared := np.flatnonzero(gang.members & other.members)).size:
                problem = f"client {shared[0]} can't send the updates of both {other.attack.name} and {attack.name}"
                raise InputError(f"{problem}; give them different clients or rounds", "clients")


def _then(first: Tamper, second: Tamper) -> Tamper:
    return lambda batch: second(first(batch))
