"""Whole rounds of training on MNIST."""

from functools import partial

import fedproof as fp

from .measure import calls, header, in_turn, our_rounds, overall, row, times
from .peers import Task, byzfl, byzfl_round, pfl_round

MODELS = {"linear": fp.models.Linear(), "mlp": fp.models.MLP(), "lenet": fp.models.LeNet(), "cnn": fp.models.CNN()}
F, LR = 20, 0.05
CELLS = {  # our rule and attack, then ByzFL's
    "mean": ("mean", [], "Average", None),
    "trimmed mean + ALIE": ("trimmed-mean", fp.attacks.ALIE(z=1.5, clients=F), "TrMean", byzfl.ALittleIsEnough(1.5)),
    "Krum + ALIE": ("krum", fp.attacks.ALIE(z=1.5, clients=F), "Krum", byzfl.ALittleIsEnough(1.5)),
    "trimmed mean + searched ALIE": (
        "trimmed-mean",
        fp.attacks.ALIE(z="search", clients=F),
        "TrMean",
        byzfl.Optimal_ALittleIsEnough(byzfl.TrMean(F), [], F),
    ),
}


def fedsgd() -> None:
    """milliseconds a round, 100 clients, one step of batch 32"""
    header("Model", "Rule and attack", "fedproof", "ByzFL", "pfl", "Speed-up")
    ratios = []
    for name, model in MODELS.items():
        task = _task(model)
        for cell, (rule, attack, their_rule, their_attack) in CELLS.items():
            timers = {
                "ours": _ours(model, rule=rule, attacks=attack, training={"lr": LR}),
                "byzfl": calls(byzfl_round(task, their_rule, their_attack, F if attack else 0)),
            }
            ratios.append(_compare(name, cell, timers if attack else timers | {"pfl": calls(pfl_round(task))}))
    overall(ratios, 10, 5)


def local_training() -> None:
    """milliseconds a round with many local steps (targets: 3x for FedAvg, 2x for a single client)"""
    header("Model", "Work", "fedproof", "ByzFL", "pfl", "Speed-up")
    for name, model in MODELS.items():
        for work, per_round, batch in [
            ("10 of 100 clients, 2 epochs", 10, 32),
            ("1 client, batch 16, 2 epochs", 1, 16),
        ]:
            task = _task(model, batch=batch, per_round=per_round, epochs=2)
            training = {"lr": LR, "batch": batch, "epochs": 2}
            timers = {
                "ours": _ours(model, training=training, topology={"per_round": per_round}),
                "byzfl": calls(byzfl_round(task)),
                "pfl": calls(pfl_round(task)),
            }
            _compare(name, work, timers)


def _ours(model: fp.models.Model, **spec: object):
    return our_rounds(data="mnist", model=model, partition={"clients": 100}, **spec)


def _task(model: fp.models.Model, **settings: int) -> Task:
    """Clients of the same size as ours: 589 examples each, once the trusted and validation sets are held out."""
    train = fp.data.MNIST().load().train
    shards = list(zip(train.x.split(589), train.y.split(589), strict=True))[:100]
    return Task(partial(model.build, (1, 28, 28), 10), shards, LR, **settings)


def _compare(model: str, work: str, timers: dict) -> float:
    measured = in_turn(timers)
    ours = measured.pop("ours")
    ratio = min(measured.values()) / ours
    row(model, work, ours, measured["byzfl"], measured.get("pfl", ""), times(ratio))
    return ratio
