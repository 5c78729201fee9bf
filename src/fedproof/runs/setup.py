"""From a spec to a federation that is ready to train. Every mistake in the spec surfaces here."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fedproof.core.errors import InputError, NotApplicable, blamed_on, describe
from fedproof.core.keys import Key
from fedproof.data import Dataset, Examples, Holdings
from fedproof.federation.adversary import Adversary
from fedproof.federation.stages import Federation
from fedproof.models import Model
from fedproof.rules import Pipeline
from fedproof.training.engines import Engine, choose_engine
from fedproof.training.local import Trainer

from . import memory
from .experiment import Experiment


@dataclass(frozen=True)
class Setup:
    experiment: Experiment  # with f and the rate filled in
    dataset: Dataset
    device: torch.device
    module: nn.Module  # holding the initial weights
    federation: Federation
    validation: Examples
    bytes_needed: int

    @property
    def engine(self) -> Engine:
        return self.federation.clients.engine


def set_up(experiment: Experiment) -> Setup:
    key, device, recipe = Key(experiment.seed), _device(experiment.device), experiment.training
    with blamed_on("data"):
        dataset = experiment.data.load()
    labels = dataset.train.y.numpy()
    with blamed_on("holdout"):
        split = experiment.holdout.split(labels, dataset.classes, key.at("holdout"))
    with blamed_on("partition"):
        holdings = experiment.partition.divide(split.clients, labels, dataset.classes, key.at("partition"))
    with blamed_on("topology"):
        experiment.topology.check(len(holdings), experiment.rounds)
    with blamed_on("training"):
        recipe.check_momentum(holdings.sizes, experiment.rounds)
    n, defence = experiment.topology.updates_a_round(len(holdings)), Pipeline(*experiment.rule)
    with blamed_on("rule"):
        f = defence.choose_f(n)
        if defence.needs_trusted_data and len(split.trusted) == 0:
            raise NotApplicable(f"{defence.label()} needs trusted data, but holdout.trusted is 0")
    with blamed_on("attacks"):
        adversary = Adversary(experiment.attacks, len(holdings), dataset.classes, experiment.rounds, key.at("attacks"))
    with blamed_on("model"):
        module = _build(experiment.model, dataset, key.at("model"))
    needed = memory.check(experiment, module, len(holdings), device)

    train, root = dataset.train.to(device), Holdings(split.trusted, np.array([0, len(split.trusted)]))
    batch_sizes = recipe.batch_sizes(np.append(holdings.sizes, root.sizes))
    with blamed_on("model"):
        engine = _engine(module.to(device), train.x[:2], dataset.classes, batch_sizes)
    server = Trainer(engine, recipe, train, root) if defence.needs_trusted_data else None
    federation = Federation(
        Trainer(engine, recipe, train, holdings), server, defence, f, adversary, experiment.rounds, key
    )
    rule = (*defence.stages[:-1], defence.rule.but(f=f)) if defence.uses_f(n) else defence.stages
    resolved = experiment.but(rule=rule, training=recipe.but(lr=recipe.base_rate))
    return Setup(resolved, dataset, device, module, federation, train.take(split.validation), needed)


def _device(wanted: str) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if wanted == "cuda":
        raise InputError('torch finds no CUDA device here; use "auto" or "cpu"', "device")
    return torch.device("cpu")


def _build(model: Model, dataset: Dataset, key: Key) -> nn.Module:
    sample = dataset.train.x[:2].clone()
    with key.seeding_globals():
        module = model.build(dataset.shape, dataset.classes).cpu().float()
        try:
            with torch.no_grad():
                scores = module.eval()(sample)  # which also gives lazy layers their size
        except Exception as error:
            kind = "floats" if sample.is_floating_point() else "integers"
            raise InputError(
                f"it fails on a batch of {kind} of shape {tuple(sample.shape)} ({describe(error)})"
            ) from error
    if not isinstance(scores, Tensor) or scores.shape != (2, dataset.classes):
        found = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        wanted = f"scores of shape (2, {dataset.classes})"
        raise InputError(f"for 2 examples of {dataset.classes} classes it should return {wanted}, not {found}")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError("it has no trainable parameters")
    model.load_weights(module)
    return module


def _engine(module: nn.Module, sample: Tensor, classes: int, batch_sizes: set[int]) -> Engine:
    try:
        return choose_engine(module, sample, classes, batch_sizes)
    except Exception as error:
        raise InputError(f"it fails when copied and run in training mode ({describe(error)})") from error
