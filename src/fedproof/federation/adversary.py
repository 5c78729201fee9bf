"""The attackers of a federation. Only this file and the scoring know who they are."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from fedproof.attacks.base import AttackerView, ClientAttack, Coalition, DataAttack, Insight, PoisonerView, UpdateAttack
from fedproof.attacks.workbench import Workbench
from fedproof.core.errors import InputError, blamed_on
from fedproof.core.keys import Key
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array
from fedproof.training.layout import Weights
from fedproof.training.local import Overlay, Trainer

Rehearsal = Callable[[Updates], Tensor]


@dataclass(frozen=True)
class Gang:
    attack: ClientAttack
    members: Array  # a mask over all clients
    coalition: Coalition


class Adversary:
    def __init__(self, gangs: Mapping[int, Gang], clients: Trainer, start: Weights, rounds: int, key: Key) -> None:
        self._clients, self._key = clients, key
        self._gangs: list[Gang] = []
        for index, gang in gangs.items():
            if gang.coalition.attackers:
                with blamed_on(index):
                    self._check(gang, rounds)
                self._gangs.append(gang)
        rows, owners = clients.holdings.rows, clients.holdings.owners
        self._benches = [Workbench(clients, rows[gang.members[owners]], start) for gang in self._gangs]
        self.states: list[dict[str, Any]] = [{} for _ in self._gangs]
        self.members = np.any([np.zeros(len(clients.holdings)), *(gang.members for gang in gangs.values())], axis=0)

    def among(self, ids: Array, round_number: int) -> Array:
        """Which of these clients attack in this round."""
        return np.any([np.zeros(len(ids)), *(gang.members[ids] for gang in self._active(round_number))], axis=0)

    def overlays(self, round_number: int) -> list[Overlay]:
        """The poisoned examples that take the place of clean ones in this round."""
        return [overlay for attack, overlay in self._poisoned if attack.is_active(round_number)]

    def steps(self, ids: Array, usual: Array, round_number: int) -> Array:
        """How many steps each of these clients takes."""
        for gang in self._active(round_number):
            if isinstance(gang.attack, DataAttack) and gang.attack.epochs:
                recipe = self._clients.recipe.but(steps=None, epochs=gang.attack.epochs)
                usual = np.where(gang.members[ids], recipe.steps_for(self._clients.holdings.sizes[ids]), usual)
        return usual

    def boost(self, updates: Tensor, ids: Array, round_number: int) -> None:
        for gang in self._active(round_number):
            if isinstance(gang.attack, DataAttack) and gang.attack.boost != 1:
                for row in np.flatnonzero(gang.members[ids]).tolist():
                    updates[row] *= gang.attack.boost

    def craft(
        self, honest: Updates, model: Weights, round_number: int, aggregate: Rehearsal, f: int
    ) -> list[tuple[int, Tensor]]:
        """Each attacker's row, with what it sends instead. No attack sees another's work as honest."""
        crafted: list[tuple[int, Tensor]] = []
        for index, gang in enumerate(self._gangs):
            attack, rows = gang.attack, np.flatnonzero(gang.members[honest.ids])
            if isinstance(attack, UpdateAttack) and attack.is_active(round_number) and len(rows):
                insight, key = None, self._key.at(round_number, index, int(honest.ids[0]))
                if attack.sees_everything:
                    benign = np.flatnonzero(~self.among(honest.ids, round_number))
                    insight = Insight(honest, honest.take(benign) if len(benign) else None, aggregate, f)
                received, own = model[int(rows[0])] if model.is_several else model, honest.take(rows)
                view = AttackerView(
                    own, gang.coalition, key, insight, received, self._benches[index], self.states[index]
                )
                # A diverging run hands attacks infinities.
                with np.errstate(all="ignore"), nullcontext() if attack.is_built_in else key.seeding_globals():
                    vectors = attack.craft(view)
                vectors = vectors if attack.is_built_in else honest.accepted(vectors, attack.caption(), len(rows))
                crafted += zip(rows.tolist(), vectors.expand(len(rows), -1), strict=True)
        return crafted

    @cached_property
    def _poisoned(self) -> list[tuple[DataAttack, Overlay]]:
        examples, holdings, overlays = self._clients.examples, self._clients.holdings, []
        for index, gang in enumerate(self._gangs):
            if isinstance(gang.attack, DataAttack):
                key = self._key.at("poison", index)
                own = [
                    key.at(client).numpy().permutation(holdings[client])
                    for client in np.flatnonzero(gang.members).tolist()
                ]
                rows = np.concatenate([held[: max(1, round(gang.attack.share * len(held)))] for held in own])
                view = PoisonerView(gang.coalition, key, self._benches[index])
                overlays.append(
                    (gang.attack, Overlay.of(examples, rows, gang.attack.poison(examples.take(rows), view)))
                )
        return overlays

    def _active(self, round_number: int) -> list[Gang]:
        return [gang for gang in self._gangs if gang.attack.is_active(round_number)]

    def _check(self, gang: Gang, rounds: int) -> None:
        attack = gang.attack
        attack.check(gang.coalition)
        attack.check_start(rounds)
        for other in self._gangs:
            together = other.attack.is_active(attack.first_round) or attack.is_active(other.attack.first_round)
            both_craft = isinstance(attack, UpdateAttack) and isinstance(other.attack, UpdateAttack)
            if together and both_craft and (gang.members & other.members).any():
                problem = f"a client can't send the updates of both {other.attack.name} and {attack.name}"
                raise InputError(f"{problem}; give them different clients or rounds", "clients")
