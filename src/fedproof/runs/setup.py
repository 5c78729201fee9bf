"""From a spec to a federation that is ready to train. Every mistake in the spec surfaces here."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from fedproof.attacks import NetworkAttack
from fedproof.core.errors import InputError, NotApplicable, blamed_on, describe
from fedproof.core.keys import Key
from fedproof.data import IID, Dataset, Examples, Holdings, Natural
from fedproof.data.population import HeldOut, Population
from fedproof.federation import Topology
from fedproof.federation.adversary import Adversary
from fedproof.federation.selection import Uniform
from fedproof.federation.stages import Federation
from fedproof.rules import Pipeline
from fedproof.training.engines import Engine, choose_engine
from fedproof.training.layout import Weights
from fedproof.training.local import Overlay, Trainer
from fedproof.training.metrics import Metric

from . import memory
from .casting import Cast
from .experiment import Experiment
from .spec import holds_objects

_POISONS_KEPT = 12


Poisons = dict[str, dict[int, Overlay]]  # what runs that differ only in their rule can share


@dataclass(frozen=True)
class Setup:
    experiment: Experiment  # with the partition, f and the rate filled in
    cast: Cast
    validation: HeldOut
    device: torch.device
    module: nn.Module
    start: Weights
    federation: Federation
    metric: Metric
    uses_f: bool
    bytes_needed: int

    @property
    def dataset(self) -> Dataset:
        return self.cast.dataset

    @property
    def population(self) -> Population:
        return self.cast.population

    @property
    def engine(self) -> Engine:
        return self.federation.clients.engine


def set_up(experiment: Experiment, poisons: Poisons | None = None) -> Setup:
    key, device, recipe, topology = (
        Key(experiment.seed),
        _device(experiment.device),
        experiment.training,
        experiment.topology,
    )
    with blamed_on("data"):
        dataset, vectors = experiment.data.load(), experiment.data.word_vectors()
    with blamed_on("model"), key.at("model").seeding_globals():
        module, takes_floats = experiment.model.make(dataset.train.x[:2], len(dataset.classes), vectors)
    experiment = _completed(experiment, dataset)
    cast = Cast(experiment, dataset.as_floats if takes_floats else dataset, key)
    population, members, holdings = cast.population, cast.members, cast.population.holdings
    with blamed_on("training.augment"):
        if recipe.augment:
            recipe.augment.check(population.train.x)
    with blamed_on("training.adversarial"):
        if recipe.adversarial:
            recipe.adversarial.check(experiment.rounds, cast.dataset.domain)
    with blamed_on("evaluation"):
        experiment.evaluation.check(cast.dataset.domain)
    with blamed_on("training"):
        recipe.check_effect(holdings.sizes, experiment.rounds)
    defence, sizes = Pipeline(*(stage.renewed() for stage in experiment.rule)), topology.rule_sizes(members, cast.edges)
    topology.admit(defence, experiment.attacks)
    if topology.models_at_once(len(members)) >= len(members):
        _refuse_blind_ranking(experiment)
    with blamed_on("rule"):
        f = _choose_f(defence, sizes, topology, len(population.trusted))
    needed = memory.check(experiment, module, len(members), max(sizes, default=1), device)

    train, root = population.train.to(device), Holdings.of_one(population.trusted)
    batch_sizes = recipe.batch_sizes(np.append(holdings.sizes, [*root.sizes, holdings.sizes[members].sum()]))
    with blamed_on("model"):
        engine = _engine(module.to(device), train.x[:2], len(dataset.classes), batch_sizes)
    counts = np.bincount(population.train.y.numpy()[holdings.rows], minlength=len(dataset.classes))
    with blamed_on("training.loss"):
        objective = recipe.loss.renewed().objective(engine, dataset.classes, counts, device)
    with blamed_on("evaluation.metric"):
        metric = _metric(experiment, dataset)
    clients, start, trusted = (
        Trainer(engine, recipe, train, holdings, objective),
        engine.layout.read(module),
        train.take(root.rows),
    )
    validation, attackers_own = _share_out(population.validation, experiment)
    with blamed_on("attacks"):
        adversary = Adversary(
            cast.gangs(), clients, start, experiment.rounds, key.at("attacks"), _shared(poisons, experiment)
        )
        network = cast.network(engine, attackers_own.to(device))
    with blamed_on("selection"):
        if experiment.selection != Uniform() and not topology.selects:
            raise NotApplicable(f"{topology.name} does not select clients; use star")
        experiment.selection.check_start(experiment.rounds)
        ranking = partial(cast.ranking, engine, trusted, experiment.selection.victim, "holdout.trusted")
        selector = experiment.selection.start(members, topology.models_at_once(len(members)), len(holdings), ranking)
    federation = Federation(
        ids=population.ids,
        members=members,
        clients=clients,
        domain=cast.dataset.domain,
        trusted=trusted,
        server=Trainer(engine, recipe, train, root, objective) if defence.needs_trusted_data else None,
        defence=defence,
        f=f,
        adversary=adversary,
        network=network,
        selector=selector,
        edges=cast.edges,
        rounds=experiment.rounds,
        key=key,
    )
    with blamed_on("topology"):
        topology.check(federation)

    uses_f, rule = any(map(defence.uses_f, sizes)), experiment.rule
    rule = (*rule[:-1], rule[-1].but(f=f)) if uses_f and not topology.among_peers else rule
    resolved = experiment.but(rule=rule, training=recipe.but(lr=recipe.base_rate))
    return Setup(resolved, cast, validation, device, module, start, federation, metric, uses_f, needed)


def cast_of(experiment: Experiment) -> Cast:
    """Who is who, without building a model."""
    with blamed_on("data"):
        dataset = experiment.data.load()
    return Cast(_completed(experiment, dataset), dataset, Key(experiment.seed))


def _completed(experiment: Experiment, dataset: Dataset) -> Experiment:
    """With the defaults that follow from the data: the partition, the class that is fought over, and epsilon."""
    partition = experiment.partition or (Natural() if dataset.sites else IID())
    target = dataset.classes[0] if partition.victim is None else partition.victim
    attacks = [attack.aimed_at(target) for attack in experiment.attacks]
    if (adversarial := experiment.training.adversarial) and not experiment.evaluation.epsilon:
        experiment = experiment.but(evaluation=experiment.evaluation.but(epsilon=adversarial.final_epsilon or None))
    return experiment.but(partition=partition, attacks=attacks, selection=experiment.selection.aimed_at(target))


def _metric(experiment: Experiment, dataset: Dataset) -> Metric:
    counts = np.bincount(dataset.train.y.numpy(), minlength=len(dataset.classes))
    metric = experiment.evaluation.metric or Metric.suiting(counts)
    try:
        metric.guessing(np.full(len(counts), 2))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{metric.caption()} fails on a few scores and labels ({describe(error)})") from error
    return metric


def _shared(poisons: Poisons | None, experiment: Experiment) -> dict[int, Overlay] | None:
    if poisons is None or not any(getattr(attack, "is_costly", False) for attack in experiment.attacks):
        return None
    table = experiment.but(rule="mean").table() | {"data": experiment.data.load().digest}
    if holds_objects(table):
        return None
    for stale in list(poisons)[:-_POISONS_KEPT]:
        del poisons[stale]
    return poisons.setdefault(repr(table), {})


def _choose_f(defence: Pipeline, sizes: set[int], topology: Topology, trusted: int) -> int:
    """Among peers each has an f of its own, and this is that of the best connected."""
    if defence.rule.needs_own_row and not topology.among_peers:
        raise NotApplicable(f"{defence.caption()} is for peers, who know their own update; use gossip, or clip")
    if topology.among_peers and any(stage.needs_a_server for stage in defence.stages):
        raise NotApplicable(f"{defence.caption()} needs a server with trusted data; use star")
    if defence.needs_trusted_data and not (trusted or topology.among_peers):
        raise NotApplicable(f"{defence.caption()} needs trusted data, but holdout.trusted is 0")
    return defence.choose_f(max(sizes)) if sizes else 0


def _refuse_blind_ranking(experiment: Experiment) -> None:
    for attack in experiment.attacks:
        if isinstance(attack, NetworkAttack) and attack.ranks_clients and not attack.reads_updates:
            problem = f"every client sends in every round, so encrypted traffic tells {attack.name} nothing"
            raise NotApplicable(f"{problem}; use a star with topology.per_round", "attacks")


def _share_out(validation: HeldOut, experiment: Experiment) -> tuple[HeldOut, Examples]:
    """An attacker that ranks clients gets half of the validation set, so the clients' data stays the same."""
    rows = np.arange(len(validation.examples))
    ranked = any(isinstance(attack, NetworkAttack) and attack.ranks_clients for attack in experiment.attacks)
    kept = len(rows) // 2 if ranked else len(rows)
    return validation.take(rows[:kept]), validation.examples.take(rows[kept:])


def _device(wanted: str) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if wanted == "cuda":
        raise InputError('torch finds no CUDA device here; use "auto" or "cpu"', "device")
    return torch.device("cpu")


def _engine(module: nn.Module, sample: Tensor, classes: int, batch_sizes: set[int]) -> Engine:
    try:
        return choose_engine(module, sample, classes, batch_sizes)
    except Exception as error:
        raise InputError(f"it fails when copied and run in training mode ({describe(error)})") from error
