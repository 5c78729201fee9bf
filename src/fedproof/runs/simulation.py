"""Playing a federation's rounds, recording what the server saw, and scoring the model."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedproof.core.records import Evidence, Outcome, Point
from fedproof.federation.stages import Round
from fedproof.kernels import threads
from fedproof.training.evaluation import Score, evaluate

from .setup import Setup


@dataclass(frozen=True)
class Finished:
    outcome: Outcome
    evidence: Evidence
    state_dict: dict[str, Tensor] | None


def simulate(setup: Setup, after_round: Callable[[], None] = lambda: None) -> Finished:
    experiment, federation, engine = setup.experiment, setup.federation, setup.engine
    model, test, ledger = (engine.layout.read(setup.module), setup.dataset.test.to(setup.device), _Ledger(setup))
    with threads.claimed(), torch.no_grad(), _exact(setup.device):
        score = evaluate(engine, model, test)
        curve = [_point(0, score)]
        for played in experiment.topology.play(federation, model):
            model = played.model
            ledger.add(played)
            after_round()
            if experiment.evaluation.is_due(played.number, experiment.rounds):
                score = evaluate(engine, model, test)
                curve.append(_point(played.number, score))
                if not model.parameters.isfinite().all():
                    break  # there is no way back
        validation = evaluate(engine, model, setup.validation).accuracy if len(setup.validation) else None
        diverged = not (math.isfinite(score.loss) and model.parameters.isfinite().all()) or ledger.honest_all_failed
    uses_f = federation.defence.uses_f(ledger.width)
    outcome = Outcome(
        status="diverged" if diverged else "finished",
        accuracy=score.accuracy,
        class_accuracy=score.class_accuracy,
        validation_accuracy=validation,
        loss=curve[-1].loss,
        classes=list(setup.dataset.class_names),
        class_totals=score.totals.tolist(),
        confusion=score.confusion.tolist(),
        curve=curve,
        rule=federation.defence.label(without=("f",)),
        f=federation.f if uses_f else None,
        clients=len(federation.clients.holdings),
        attackers=federation.adversary.ids,
        rounds_over_f=ledger.over_f if uses_f else None,
        rounds_skipped=ledger.skipped,
        updates_dropped=int((~ledger.evidence["passed"]).sum()),
        device=setup.device.type,
        engine=engine.name,
        engine_reason=engine.reason,
    )
    engine.layout.write(model, setup.module)
    # Cloned, because safetensors refuses tensors that share memory, as tied weights do.
    state = {name: value.cpu().contiguous().clone() for name, value in setup.module.state_dict().items()}
    return Finished(outcome, ledger.evidence, state)


class _Ledger:
    """The server's evidence, and beside it the tallies that need to know who attacked."""

    def __init__(self, setup: Setup) -> None:
        self._federation, self._rounds = setup.federation, 0
        self.width = setup.experiment.topology.updates_a_round(len(setup.federation.clients.holdings))
        shape = setup.experiment.rounds, self.width
        types = {"ids": np.int32, "norms": np.float32, "passed": np.bool_, "influence": np.float32}
        self._arrays: Evidence = {name: np.empty(shape, kind) for name, kind in types.items()}
        self.over_f = self.skipped = 0
        self.honest_all_failed = False

    @property
    def evidence(self) -> Evidence:
        return {name: array[: self._rounds] for name, array in self._arrays.items()}

    def add(self, played: Round) -> None:
        updates, ruling = played.exchange.updates, played.ruling
        row = {"ids": updates.ids, "norms": updates.norms, "passed": ruling.passed, "influence": ruling.influence}
        with np.errstate(over="ignore"):
            for name, values in row.items():
                self._arrays[name][self._rounds] = values
        attacking = self._federation.adversary.among(updates.ids, played.number)
        self._rounds += 1
        self.over_f += int(attacking.sum() > self._federation.f)
        self.skipped += ruling.change is None
        self.honest_all_failed = not attacking.all() and not ruling.passed[~attacking].any()


def _point(number: int, score: Score) -> Point:
    return Point(round=number, accuracy=score.accuracy, loss=score.loss if math.isfinite(score.loss) else None)


def _exact(device: torch.device) -> AbstractContextManager[object]:
    """By default cuDNN rounds to TF32 and may pick algorithms that do not repeat."""
    if device.type != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
