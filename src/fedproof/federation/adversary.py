"""The attackers of a federation. Only this file and the scoring know who they are."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from fedproof.attacks import AttackerView, ClientAttack, DataAttack, InformedAttack, PoisonerView, UpdateAttack
from fedproof.attacks.base import Coalition, Insight, stand_ins
from fedproof.attacks.rehearsal import Rehearsal
from fedproof.attacks.workbench import Workbench
from fedproof.core.errors import InputError, NotApplicable, blamed_on
from fedproof.core.keys import Key
from fedproof.core.state import Stateful
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array
from fedproof.rules import Pipeline
from fedproof.training.layout import Weights
from fedproof.training.local import Overlay, Trainer


@dataclass(frozen=True)
class Gang(Stateful):
    kept = ("notes",)

    attack: ClientAttack
    members: Array  # a mask over all clients
    coalition: Coalition
    notes: dict[str, Any] = field(default_factory=dict, init=False)


class Adversary(Stateful):
    kept = ("gangs",)

    def __init__(
        self, gangs: Mapping[int, Gang], clients: Trainer, start: Weights, rounds: int, key: Key,
        poisons: dict[int, Overlay] | None = None,
    ) -> None:  # fmt: skip
        """`poisons` holds the costly ones, for runs that differ only in their rule."""
        self._clients, self._key, self._poisons = clients, key, {} if poisons is None else poisons
        self.gangs: list[Gang] = []
        for index, gang in gangs.items():
            if gang.coalition.attackers:
                with blamed_on(index):
                    self._check(gang, rounds)
                self.gangs.append(gang)
        real = clients.holdings.sizes > 0
        self._benches = [Workbench(clients, np.flatnonzero(gang.members & real), start) for gang in self.gangs]
        self._whole_bench = Workbench(clients, key.at("bench").numpy().permutation(np.flatnonzero(real)), start)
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

    def frozen(self, model: Weights, ids: Array, round_number: int) -> dict[int, Tensor]:
        """For some of these clients, the coordinates that they do not train."""
        found: dict[int, Tensor] = {}
        for gang in self._active(round_number):
            if isinstance(gang.attack, DataAttack) and len(rows := np.flatnonzero(gang.members[ids])):
                places = gang.attack.frozen(_received(model, rows), gang.notes)
                found |= {} if places is None else dict.fromkeys(ids[rows].tolist(), places)
        return found

    def with_fakes(self, trained: Weights, ids: Array, real: Array) -> Weights:
        """A row for each of `ids`, given those of the `real` ones. A fake clones one of its gang, or is idle."""
        padded = [part.new_zeros(len(ids), part.shape[1]) for part in trained.parts]
        for part, source in zip(padded, trained.parts, strict=True):
            part[real] = source
            for gang in self.gangs:
                fakes, sources = (np.flatnonzero(gang.members[ids] & (real == wanted)) for wanted in (False, True))
                if len(sources):
                    part[fakes] = part[np.resize(sources, len(fakes))]
        return Weights(*padded)

    def boost(self, updates: Tensor, ids: Array, round_number: int) -> None:
        for gang in self._active(round_number):
            if isinstance(gang.attack, DataAttack) and gang.attack.boost != 1:
                for row in np.flatnonzero(gang.members[ids]).tolist():
                    updates[row] *= gang.attack.boost

    def craft_buffers(self, buffers: Tensor, ids: Array, round_number: int) -> None:
        for gang in self._active(round_number) if buffers.shape[1] else ():
            if isinstance(gang.attack, UpdateAttack):
                buffers[gang.members[ids]] = gang.attack.craft_buffers(buffers[gang.members[ids]])

    def craft(self, honest: Updates, model: Weights, round_number: int, rule: Rehearsal) -> list[tuple[int, Tensor]]:
        """Each attacker's row, with what it sends instead. No attack sees another's work as honest."""
        crafted: list[tuple[int, Tensor]] = []
        for index, (gang, bench) in enumerate(zip(self.gangs, self._benches, strict=True)):
            attack, rows = gang.attack, np.flatnonzero(gang.members[honest.ids])
            if isinstance(attack, UpdateAttack) and attack.is_active(round_number) and len(rows):
                insight, key = None, self._key.at(round_number, index, int(honest.ids[0]))
                if attack.knows == "full":
                    benign = np.flatnonzero(~self.among(honest.ids, round_number))
                    insight = Insight(honest, honest.take(benign) if len(benign) else None, self._whole_bench)
                known, received = _as_known(rule, gang, honest.n, len(rows)), _received(model, rows)
                view = AttackerView(
                    honest.take(rows),
                    gang.coalition,
                    key,
                    insight,
                    known,
                    received,
                    bench,
                    gang.notes,
                    bench.engine.layout,
                )
                # A diverging run hands attacks infinities.
                with np.errstate(all="ignore"), nullcontext() if attack.is_built_in else key.seeding_globals():
                    vectors = attack.craft(view)
                vectors = vectors if attack.is_built_in else honest.accepted(vectors, attack.caption(), len(rows))
                crafted += zip(rows.tolist(), vectors.expand(len(rows), -1), strict=True)
        return crafted

    @cached_property
    def _poisoned(self) -> list[tuple[DataAttack, Overlay]]:
        found = []
        for index, gang in enumerate(self.gangs):
            if isinstance(gang.attack, DataAttack):
                found.append((gang.attack, self._poisons.get(index) or self._poison(gang.attack, index)))
                if gang.attack.is_costly:
                    self._poisons[index] = found[-1][1]
        return found

    def _poison(self, attack: DataAttack, index: int) -> Overlay:
        examples, holdings, gang = self._clients.examples, self._clients.holdings, self.gangs[index]
        key, holders = self._key.at("poison", index), np.flatnonzero(gang.members & (holdings.sizes > 0)).tolist()
        own = [key.at(client).numpy().permutation(holdings[client]) for client in holders]
        own = [held[: max(1, round(attack.share * len(held)))] for held in own]
        rows, owners = np.concatenate(own), np.arange(len(own)).repeat([len(held) for held in own])
        view = PoisonerView(gang.coalition, key, self._benches[index], owners)
        return Overlay.of(examples, rows, attack.poison(examples.take(rows), view))

    def _active(self, round_number: int) -> list[Gang]:
        return [gang for gang in self.gangs if gang.attack.is_active(round_number)]

    def _check(self, gang: Gang, rounds: int) -> None:
        attack = gang.attack
        attack.check(gang.coalition)
        attack.check_start(rounds)
        if attack.needs_data and not self._clients.holdings.sizes[gang.members].any():
            raise NotApplicable(f"{attack.name} needs data, which sybils lack; add real `clients`")
        for other in self.gangs:
            together = other.attack.is_active(attack.first_round) or attack.is_active(other.attack.first_round)
            both_craft = isinstance(attack, UpdateAttack) and isinstance(other.attack, UpdateAttack)
            if together and both_craft and (gang.members & other.members).any():
                problem = f"a client can't send the updates of both {other.attack.name} and {attack.name}"
                raise InputError(f"{problem}; give them different clients or rounds", "clients")


def _received(model: Weights, rows: Array) -> Weights:
    return model[int(rows[0])] if model.is_several else model


def _as_known(real: Rehearsal, gang: Gang, n: int, own: int) -> Rehearsal:
    """The server's rule, or what an attack has in its place."""
    attack = gang.attack
    assumed = Pipeline(*attack.assumes) if isinstance(attack, InformedAttack) and attack.assumes else None
    if attack.knows == "full":
        return Rehearsal.afresh(assumed, n, assumed.given_f or real.server.f, real.server.key) if assumed else real
    copies = stand_ins(gang.coalition, own)
    return Rehearsal.afresh(assumed or real.rule, own + copies, copies, real.server.key)
