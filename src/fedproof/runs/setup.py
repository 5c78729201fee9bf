"""From a spec to a federation that is ready to train. Every mistake in the spec surfaces here."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from fedproof.attacks.base import Coalition
from fedproof.core.errors import InputError, NotApplicable, blamed_on, describe
from fedproof.core.keys import Key
from fedproof.data import IID, Dataset, Examples, Holdings, Natural
from fedproof.data.clients import choose, numbers_of
from fedproof.data.population import Population
from fedproof.federation.adversary import Adversary, Gang
from fedproof.federation.stages import Federation
from fedproof.forensics.maps import Map, mapped
from fedproof.kernels.jit import Array
from fedproof.rules import Pipeline
from fedproof.training.engines import Engine, choose_engine
from fedproof.training.layout import Weights
from fedproof.training.local import Trainer

from . import memory
from .experiment import Experiment


@dataclass(frozen=True)
class Setup:
    experiment: Experiment  # with the partition, f and the rate filled in
    dataset: Dataset
    population: Population
    maps: dict[int, Map]  # by the client's number; the population has them applied
    device: torch.device
    module: nn.Module
    start: Weights
    federation: Federation
    bytes_needed: int

    @property
    def engine(self) -> Engine:
        return self.federation.clients.engine


def set_up(experiment: Experiment) -> Setup:
    key, device, recipe = Key(experiment.seed), _device(experiment.device), experiment.training
    with blamed_on("data"):
        dataset = experiment.data.load()
    with blamed_on("model"), key.at("model").seeding_globals():
        module, takes_floats = experiment.model.make(dataset.train.x[:2], len(dataset.classes))
    if takes_floats:
        dataset = dataset.as_floats
    experiment = experiment.but(partition=experiment.partition or (Natural() if dataset.sites else IID()))
    order, population = _population(experiment, dataset, key)
    holdings, members = population.holdings, _members(experiment, population)
    with blamed_on("align"):
        maps = _maps(experiment, population, members, len(dataset.classes))
    population = population.changed([(np.array([n]), partial(_aligned, fitted)) for n, fitted in maps.items()])
    with blamed_on("training"):
        recipe.check_momentum(holdings.sizes, experiment.rounds)

    n, defence = experiment.topology.models_at_once(len(members)), Pipeline(*(s.renewed() for s in experiment.rule))
    experiment.topology.admit(defence, experiment.attacks)
    with blamed_on("rule"):
        f = defence.choose_f(n)
        if defence.needs_trusted_data and len(population.trusted) == 0:
            raise NotApplicable(f"{defence.caption()} needs trusted data, but holdout.trusted is 0")
    needed = memory.check(experiment, module, len(members), device)

    train, root = population.train.to(device), Holdings.of_one(population.trusted)
    batch_sizes = recipe.batch_sizes(np.append(holdings.sizes, [*root.sizes, holdings.sizes[members].sum()]))
    with blamed_on("model"):
        engine = _engine(module.to(device), train.x[:2], len(dataset.classes), batch_sizes)
    clients, start = Trainer(engine, recipe, train, holdings), engine.layout.read(module)
    with blamed_on("attacks"):
        gangs = _gangs(experiment, dataset, population, order, members)
        adversary = Adversary(gangs, clients, start, experiment.rounds, key.at("attacks"))
    server = Trainer(engine, recipe, train, root) if defence.needs_trusted_data else None
    federation = Federation(
        population.ids, members, clients, train.take(root.rows), server, defence, f, adversary, experiment.rounds, key
    )
    with blamed_on("topology"):
        experiment.topology.check(federation)

    rule = (*experiment.rule[:-1], experiment.rule[-1].but(f=f)) if defence.uses_f(n) else experiment.rule
    resolved = experiment.but(rule=rule, training=recipe.but(lr=recipe.base_rate))
    return Setup(resolved, dataset, population, maps, device, module, start, federation, needed)


def _device(wanted: str) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if wanted == "cuda":
        raise InputError('torch finds no CUDA device here; use "auto" or "cpu"', "device")
    return torch.device("cpu")


def _population(experiment: Experiment, dataset: Dataset, key: Key) -> tuple[Array, Population]:
    """Attackers are drawn from the front of one random order and shifted clients from its back, to keep them apart."""
    assert experiment.partition
    population = Population.of(dataset, experiment.holdout, experiment.partition, key)
    order, shifts = key.at("attacks").numpy().permutation(len(population.ids)), experiment.shifts
    if (shifts or experiment.align) and not dataset.train.x.is_floating_point():
        raise InputError("the inputs are tokens, which can't be shifted or aligned", "shifts" if shifts else "align")
    with blamed_on("shifts"):
        chosen = choose([shift.clients for shift in shifts], population.ids, order[::-1])
        changes = [partial(shift.apply, dataset=dataset, key=key.at("shift", i)) for i, shift in enumerate(shifts)]
        population = population.changed(list(zip(chosen, changes, strict=True)))
    return order, population


def _members(experiment: Experiment, population: Population) -> Array:
    with blamed_on("exclude"):
        members = np.delete(np.arange(len(population.ids)), numbers_of(experiment.exclude, population.ids))
        if len(members) == 0:
            raise InputError("leaves no client")
    return members


def _maps(experiment: Experiment, population: Population, members: Array, classes: int) -> dict[int, Map]:
    def examples(number: int) -> Examples:
        return population.train.take(population.holdings[number])

    aligned, maps = [numbers_of(entry.clients, population.ids) for entry in experiment.align], dict[int, Map]()
    for entry, numbers in zip(experiment.align, aligned, strict=True):
        others = np.setdiff1d(members, np.concatenate(aligned))
        reference = others if entry.reference is None else numbers_of(entry.reference, population.ids)
        if len(reference) == 0 or set(numbers.tolist()) & {*maps, *reference.tolist()}:
            raise InputError("a client can be aligned once, and with at least one client that is not")
        maps |= {n: entry.fit(examples(n), [examples(other) for other in reference], classes) for n in numbers.tolist()}
    return maps


def _aligned(fitted: Map, examples: Examples) -> Examples:
    return Examples(mapped(fitted, examples.x), examples.y)


def _gangs(
    experiment: Experiment, dataset: Dataset, population: Population, order: Array, members: Array
) -> list[Gang]:
    with blamed_on("clients"):
        chosen = choose([attack.clients for attack in experiment.attacks], population.ids, order)
    gangs = []
    for attack, numbers in zip(experiment.attacks, chosen, strict=True):
        mask = np.bincount(np.intersect1d(numbers, members), minlength=len(order)) > 0
        gangs.append(Gang(attack.renewed(), mask, Coalition(int(mask.sum()), len(members), dataset.classes)))
    return gangs


def _engine(module: nn.Module, sample: Tensor, classes: int, batch_sizes: set[int]) -> Engine:
    try:
        return choose_engine(module, sample, classes, batch_sizes)
    except Exception as error:
        raise InputError(f"it fails when copied and run in training mode ({describe(error)})") from error
