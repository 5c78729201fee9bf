"""Who is who in a run: the shifted, the aligned, the excluded, the attackers and the eavesdroppers."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fedproof.attacks.base import ClientAttack, Coalition
from fedproof.attacks.network import NetworkAttack, WireView
from fedproof.core.errors import InputError, NotApplicable, blamed_on
from fedproof.core.keys import Key
from fedproof.data import Dataset, Examples
from fedproof.data.clients import Selection, choose, count_of, numbers_of
from fedproof.data.dataset import Label
from fedproof.data.population import Population
from fedproof.federation import placement
from fedproof.federation.adversary import Gang
from fedproof.federation.network import Network, Wiretap
from fedproof.forensics.maps import Map, mapped
from fedproof.kernels.jit import Array
from fedproof.training.contribution import Contributions
from fedproof.training.engines import Engine

from .experiment import Experiment


@dataclass(frozen=True)
class Cast:
    experiment: Experiment
    dataset: Dataset
    key: Key

    @cached_property
    def population(self) -> Population:
        real = self._shifted.changed([(np.array([n]), partial(_aligned, fitted)) for n, fitted in self.maps.items()])
        return real.with_fakes(len(self._fakes))

    @cached_property
    def members(self) -> Array:
        ids = self._shifted.ids
        with blamed_on("exclude"):
            members = np.delete(np.arange(len(ids)), numbers_of(self.experiment.exclude, ids))
            if len(members) == 0:
                raise InputError("leaves no client")
        return np.append(members, len(ids) + np.arange(len(self._fakes)))

    @cached_property
    def edges(self) -> Array | None:
        with blamed_on("topology"):
            return self.experiment.topology.edges(self._shifted.ids, self.members, self.key)

    @cached_property
    def maps(self) -> dict[int, Map]:
        """By the client's number."""
        population, entries, maps = self._shifted, self.experiment.align, dict[int, Map]()
        with blamed_on("align"):
            aligned = [numbers_of(entry.clients, population.ids) for entry in entries]
            for entry, numbers in zip(entries, aligned, strict=True):
                others = np.setdiff1d(self.members[self.members < len(population.ids)], np.concatenate(aligned))
                reference = others if entry.reference is None else numbers_of(entry.reference, population.ids)
                if len(reference) == 0 or set(numbers.tolist()) & {*maps, *reference.tolist()}:
                    raise InputError("a client can be aligned once, and with at least one client that is not")
                theirs, classes = [population.held_by(other) for other in reference], len(self.dataset.classes)
                maps |= {number: entry.fit(population.held_by(number), theirs, classes) for number in numbers.tolist()}
        return maps

    @cached_property
    def target(self) -> int | None:
        """The class that the experiment is about, if any."""
        parts = (*self.experiment.attacks, self.experiment.selection, self.experiment.partition)
        labels = [part.victim for part in parts if part and part.victim is not None]
        return self.dataset.classes.numbers_of(labels[:1])[0] if labels else None

    def holders(self, label: int) -> Array:
        """A mask of the clients that have examples of this class."""
        holdings = self.population.holdings
        return np.bincount(holdings.owners, self.dataset.train.y.numpy()[holdings.rows] == label, len(holdings)) > 0

    def gangs(self) -> dict[int, Gang]:
        """By the attack's place in the spec."""
        ids, gangs = self._divided.ids, {}
        attacks = {i: attack for i, attack in enumerate(self.experiment.attacks) if isinstance(attack, ClientAttack)}
        listed = [
            client for attack in attacks.values() if isinstance(attack.clients, tuple) for client in attack.clients
        ]
        with blamed_on("clients"):
            taken = numbers_of(listed, ids)
        for index, attack in attacks.items():
            with blamed_on(index):
                candidates = self._candidates(attack, index)
                with blamed_on("clients"):
                    (numbers,) = choose([attack.clients], ids, candidates[~np.isin(candidates, taken)])
            taken, mask = np.append(taken, numbers), np.isin(np.arange(len(ids)), np.intersect1d(numbers, self.members))
            mask = np.append(mask, self._fakes == index)
            gangs[index] = Gang(
                attack.renewed(), mask, Coalition(int(mask.sum()), len(self.members), self.dataset.domain)
            )
        return gangs

    def network(self, engine: Engine, own: Examples) -> Network:
        """`own` is the data that network attackers have."""
        wiretaps = []
        for index, attack in enumerate(self.experiment.attacks):
            if isinstance(attack, NetworkAttack):
                with blamed_on(index):
                    attack.check_start(self.experiment.rounds)
                    everyone, key = np.ones(len(self.population.ids), bool), self.key.at("network", index)
                    holders = everyone if attack.victim is None else self.holders(self._number(attack.victim))
                    reach = attack.reach(holders, key)
                    ranking = partial(self.ranking, engine, own, attack.victim, "holdout.validation")
                    view = WireView(reach, partial(self._within, reach), ranking)
                    wiretaps.append(Wiretap(attack, reach, attack.renewed().tap(view)))
        return Network(wiretaps)

    def ranking(self, engine: Engine, examples: Examples, label: Label | None, source: str) -> Contributions:
        assert label is not None
        if len(rows := np.flatnonzero(examples.y.cpu().numpy() == self._number(label))) == 0:
            raise NotApplicable(f"there is no example of class {label!r} to rank clients by; raise {source}")
        return Contributions(engine, examples.take(rows), len(self.population.ids))

    @cached_property
    def _fakes(self) -> Array:
        """For each fake client, its attack's place in the spec."""
        counts = [attack.sybils if isinstance(attack, ClientAttack) else 0 for attack in self.experiment.attacks]
        if any(counts) and not self.experiment.topology.selects:
            raise NotApplicable("sybils can join only a star", "attacks")
        return np.arange(len(counts)).repeat(counts)

    @cached_property
    def _order(self) -> Array:
        """Attackers are drawn from its front and shifted clients from its back, which keeps them apart."""
        return self.key.at("attacks").numpy().permutation(len(self._divided.ids))

    @cached_property
    def _divided(self) -> Population:
        assert self.experiment.partition
        return Population.of(self.dataset, self.experiment.holdout, self.experiment.partition, self.key)

    @cached_property
    def _shifted(self) -> Population:
        shifts, population = self.experiment.shifts, self._divided
        if (shifts or self.experiment.align) and not self.dataset.train.x.is_floating_point():
            raise InputError(
                "the inputs are tokens, which can't be shifted or aligned", "shifts" if shifts else "align"
            )
        with blamed_on("shifts"):
            chosen = choose([shift.clients for shift in shifts], population.ids, self._order[::-1])
            changes = [
                partial(s.apply, dataset=self.dataset, key=self.key.at("shift", i)) for i, s in enumerate(shifts)
            ]
            return population.changed(list(zip(chosen, changes, strict=True)))

    def _candidates(self, attack: ClientAttack, index: int) -> Array:
        """The clients that an attack would take, in its order of preference."""
        if (attack.placement, attack.view) == ("random", 1):
            return self._order
        if isinstance(attack.clients, tuple):
            raise InputError("has no effect when `clients` lists the attackers", "placement")
        if attack.placement == "holders" and attack.view == 1:
            if self.target is None:
                raise InputError("needs a target class, such as a rare-class partition's", "placement")
            return self._order[self.holders(self.target)[self._order]]
        if self.edges is None or attack.placement == "holders":
            raise NotApplicable("placing attackers by the graph, or with a partial view, needs the gossip topology")
        seen = placement.ranked(self.edges, self._order, attack.placement, attack.view, self.key.at("view", index))
        if attack.view < 1 and len(seen) < count_of(attack.clients, len(self._order)):
            raise InputError(f"shows {len(seen)} of the clients, which is fewer than are to attack", "view")
        return seen

    def _within(self, reach: Array, selection: Selection) -> Array:
        order = self.key.at("victims").numpy().permutation(np.flatnonzero(reach))
        limited = selection if isinstance(selection, tuple) else count_of(selection, len(reach))
        return choose([limited], self.population.ids, order)[0]

    def _number(self, label: Label) -> int:
        return self.dataset.classes.numbers_of([label])[0]


def _aligned(fitted: Map, examples: Examples) -> Examples:
    return Examples(mapped(fitted, examples.x), examples.y)
