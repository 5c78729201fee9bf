"""Training one member of an ensemble: a federation that sees nothing of any client outside it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from fedproof.attacks import NetworkAttack
from fedproof.core.errors import InputError, blamed_on
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.data import Examples
from fedproof.data.dataset import Domain
from fedproof.data.encoding import Encoder
from fedproof.federation import Star
from fedproof.federation.adversary import Adversary
from fedproof.federation.selection import Selector, Uniform
from fedproof.kernels.devices import exactly
from fedproof.kernels.jit import Array
from fedproof.rules import Pipeline
from fedproof.training.layout import Weights
from fedproof.training.local import Trainer

from .experiment import Experiment
from .setup import Setup
from .voters import Member, Workshop


def check_isolation(setup: Setup) -> None:
    """Refuse whatever would let one client reach a member that it is not in."""
    experiment, dataset = setup.experiment, setup.dataset
    from_sites = dataset.trusted is None and dataset.sites is not None
    leaks = {
        "model.weights": (experiment.model.weights, "a common warm start may carry any client's data"),
        "training.loss": (
            getattr(experiment.training.loss, "class_weights", None) == "balanced",
            "balanced weights follow from all clients' labels; list the weights",
        ),
        "align": (experiment.align, "the maps are fitted on other clients' rows"),
        "shifts": (experiment.shifts and dataset.cells, "they act on inputs that are scaled by all clients' rows"),
        "selection": (experiment.selection != Uniform(), "members ask their clients uniformly"),
        "attacks": (
            any(isinstance(attack, NetworkAttack) for attack in experiment.attacks),
            "the guarantee counts malicious clients, and a network attacker is none",
        ),
        "attacks.sybils": (not setup.population.holdings.sizes.all(), "the guarantee counts only real clients"),
        "rule": (
            from_sites and setup.federation.defence.needs_trusted_data,
            "its trusted set would be drawn from the clients' rows; give data.trusted",
        ),
    }
    for key, (present, reason) in leaks.items():
        if present:
            raise InputError(f"can't be certified, since {reason}", key)


class Members:
    """`setup` supplies the data and the attackers. `given` is the spec before an f was chosen."""

    def __init__(self, setup: Setup, given: Experiment) -> None:
        self._setup, self.given, self._gangs = setup, given, setup.cast.gangs()
        self._numbers = {client: number for number, client in enumerate(setup.population.ids)}
        self._held_out = torch.cat([setup.population.test.examples.x, setup.validation.examples.x]).to(setup.device)
        batch_sizes = given.training.batch_sizes(
            np.append(setup.population.holdings.sizes, len(setup.population.trusted))
        )
        classes = len(setup.dataset.classes)
        self.workshop = Workshop(given.model, given.data.word_vectors(), classes, given.seed, batch_sizes)

    def train(self, clients: Sequence[Id], after_round: Callable[[], None]) -> Member:
        """It votes on the test set and then the validation set. The same clients always give the same member."""
        setup, numbers = self._setup, np.array([self._numbers[client] for client in clients])
        examples, held_out, encoder = self._inputs(numbers)
        engine, model = self.workshop.blank(held_out)
        with exactly(setup.device):
            trainer = Trainer(
                engine, self.given.training, examples, setup.population.holdings, setup.federation.clients.objective
            )
            domain = Domain(setup.dataset.classes, encoder, held_out[: len(setup.population.test.examples)].cpu())
            key = setup.federation.key.at("member", *clients)
            trained = self._play(trainer, model, numbers, domain, key, after_round)
            return self.workshop.member(trained, encoder, held_out)

    def _inputs(self, numbers: Array) -> tuple[Examples, torch.Tensor, Encoder | None]:
        """Where inputs are scaled or encoded, a member fits that on its own clients' rows."""
        setup, population = self._setup, self._setup.population
        if (cells := setup.dataset.cells) is None:
            return setup.federation.clients.examples, self._held_out, None
        own = np.concatenate([population.holdings[number] for number in numbers])
        encoder, used = Encoder.fitted(cells.train, own), np.append(own, population.trusted)
        x = np.zeros((len(population.train), len(encoder.features)), np.float32)
        x[used] = encoder.encode(cells.train, used)
        held_out = np.vstack([encoder.encode(cells.test), encoder.encode(cells.train, population.validation_rows)])
        examples = Examples(torch.from_numpy(x), population.train.y).to(setup.device)
        return examples, torch.from_numpy(held_out).to(setup.device), encoder

    def _play(
        self,
        trainer: Trainer,
        model: Weights,
        numbers: Array,
        domain: Domain,
        key: Key,
        after_round: Callable[[], None],
    ) -> Weights | None:
        """None if there are too few clients for the rule, or if in the end no update is finite."""
        whole, star = self._setup.federation, self.given.topology
        assert isinstance(star, Star)
        count, inside = min(star.per_round or len(numbers), len(numbers)), np.isin(range(len(whole.ids)), numbers)
        defence = Pipeline(*(copy.deepcopy(stage.renewed()) for stage in self.given.rule))
        if (f := defence.f_if_possible(count)) is None:
            return None
        gangs = {
            index: replace(gang, members=gang.members & inside, coalition=replace(gang.coalition, domain=domain))
            for index, gang in self._gangs.items()
            if gang.members[numbers].any()
        }
        with blamed_on("attacks"):
            adversary = Adversary(gangs, trainer, model, whole.rounds, key.at("attacks"))
        federation = replace(
            whole,
            members=numbers,
            clients=trainer,
            domain=domain,
            server=whole.server
            and Trainer(trainer.engine, trainer.recipe, trainer.examples, whole.server.holdings, trainer.objective),
            defence=defence,
            f=f,
            adversary=adversary,
            selector=Selector(numbers, count),
            key=key,
            rule_state={},
            memory={},
        )
        for turn in star.play(federation, model):
            model, diverged = turn.model, turn.ruling and not turn.ruling.passed.any()
            after_round()
        return None if diverged else model
