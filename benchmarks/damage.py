"""How far the searched ALIE moves a rule, beside ByzFL's optimised one, on the same real updates."""

from itertools import islice

import numpy as np
import torch

import fedproof as fp
from fedproof.attacks.base import AttackerView, Coalition, Insight
from fedproof.attacks.rehearsal import Rehearsal
from fedproof.core.keys import Key
from fedproof.rules import ServerView
from fedproof.runs.setup import set_up

from .measure import header, row
from .peers import byzfl

N, F = 100, 20


def searched_alie() -> None:
    """distance of the aggregate from the honest mean, ours over ByzFL's, in 10 rounds on MNIST (target: 1)"""
    header("Rule", "Lowest", "Mean")
    rounds = _honest_rounds()
    for name in ["median", "trimmed-mean", "meamed", "krum", "multi-krum", "bulyan", ["clip", "mean"]]:
        rule = fp.rules.Pipeline(*name) if isinstance(name, list) else fp.rules.Pipeline(name)
        ratios = [_damage(rule, honest, _ours) / _damage(rule, honest, _theirs) for honest in rounds]
        row(rule.caption(), f"{min(ratios):.3f}", f"{np.mean(ratios):.3f}")


def _honest_rounds() -> list[torch.Tensor]:
    partition = {"name": "label-groups", "clients": N}
    setup = set_up(fp.Experiment(data="mnist", model="linear", partition=partition, rounds=100, device="cpu"))
    played = setup.experiment.topology.play(setup.federation, setup.engine.layout.read(setup.module))
    return [each.exchange.updates.matrix[F:].clone() for each in islice(played, 0, None, 10)]


def _damage(rule: fp.rules.Pipeline, honest: torch.Tensor, attack) -> float:
    return float(rule(torch.cat([honest, attack(rule, honest).expand(F, -1)])).dist(honest.mean(dim=0)))


def _ours(rule: fp.rules.Pipeline, honest: torch.Tensor) -> torch.Tensor:
    benign, f = fp.rules.Updates.of(honest), rule.choose_f(N)
    insight, rehearsal = Insight(benign, benign, None), Rehearsal(rule, ServerView(f))
    view = AttackerView(
        benign.take(np.arange(F)), Coalition(F, N, None), Key(0), insight, rehearsal, None, None, {}, None
    )
    return fp.attacks.ALIE(z="search").craft(view)


def _theirs(rule: fp.rules.Pipeline, honest: torch.Tensor) -> torch.Tensor:
    """Against our rule, so that both searches have the same victim. ByzFL works on gradients, which point uphill."""
    victim = byzfl.Average()
    victim.__class__ = type("Victim", (byzfl.Average,), {"__call__": lambda _, gradients: -rule(-gradients)})
    return -byzfl.Optimal_ALittleIsEnough(victim, [], F)(-honest)
