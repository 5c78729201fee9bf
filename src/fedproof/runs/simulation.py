"""Playing a federation's rounds, and summing them up."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from fedproof.core.records import Evidence, Outcome, Point
from fedproof.kernels import threads
from fedproof.training.evaluation import Score
from fedproof.training.layout import Weights

from .ledger import Ledger
from .scoring import Scorer
from .setup import Setup

Keep = Literal["scores", "model", "evidence"]  # each includes those before it


@dataclass(frozen=True)
class Finished:
    outcome: Outcome
    evidence: Evidence
    state_dict: dict[str, Tensor] | None


def simulate(setup: Setup, after_round: Callable[[], None] = lambda: None, keep: Keep = "scores") -> Finished:
    experiment, model, tester = setup.experiment, setup.start, Scorer(setup, setup.population.test)
    with threads.claimed(), torch.no_grad(), _exact(setup.device):
        ledger, score = Ledger(setup, witnessed=keep == "evidence"), tester.overall(model)
        curve = [Point(round=0, accuracy=score.accuracy, loss=score.loss)]
        for turn in experiment.topology.play(setup.federation, model):
            model = turn.model
            ledger.add(turn)
            if not turn.ends_round:
                continue
            after_round()
            if experiment.evaluation.is_due(turn.number, experiment.rounds):
                lost = not model.parameters.isfinite().all(dim=-1).any()  # and there is no way back
                score = tester.overall(model, final=lost or turn.number == experiment.rounds)
                curve.append(Point(round=turn.number, accuracy=score.accuracy, loss=score.loss))
                if lost:
                    break
        outcome = _outcome(setup, model, tester, score, curve, ledger)
        return Finished(outcome, ledger.evidence(), None if keep == "scores" else _state_dict(setup, model))


def _outcome(setup: Setup, model: Weights, tester: Scorer, score: Score, curve: list[Point], ledger: Ledger) -> Outcome:
    federation, ids, validator = setup.federation, setup.population.ids, Scorer(setup, setup.population.validation)
    validation = validator.overall(model) if len(setup.population.validation.examples) else None
    uses_f = federation.defence.uses_f(setup.experiment.topology.models_at_once(len(federation.members)))
    diverged = score.loss is None or not model.parameters.isfinite().all() or ledger.honest_all_failed
    return Outcome(
        status="diverged" if diverged else "finished",
        accuracy=score.accuracy,
        class_accuracy=score.class_accuracy,
        client_accuracy=tester.by_client(model, score)[0],
        loss=score.loss,
        validation_accuracy=validation.accuracy if validation else None,
        validation_loss=validation.loss if validation else None,
        client_validation_loss=validator.by_client(model, validation)[1] if validation else [],
        validation_confusion=validation.confusion.tolist() if validation else [],
        classes=list(setup.dataset.classes),
        class_totals=score.totals.tolist(),
        confusion=score.confusion.tolist(),
        curve=curve,
        topology=setup.experiment.topology.name,
        rule=federation.defence.caption(without=("f",)),
        f=federation.f if uses_f else None,
        clients=len(ids),
        names=None if isinstance(ids, range) else list(ids),
        attackers=[ids[number] for number in np.flatnonzero(federation.adversary.members).tolist()],
        rounds_over_f=ledger.over_f if uses_f else None,
        rounds_skipped=ledger.skipped,
        updates_dropped=ledger.dropped,
        device=setup.device.type,
        engine=setup.engine.name,
        engine_reason=setup.engine.reason,
    )


def _state_dict(setup: Setup, model: Weights) -> dict[str, Tensor]:
    setup.engine.layout.write(model[0] if model.is_several else model, setup.module)
    # Cloned, because safetensors refuses tensors that share memory, as tied weights do.
    return {name: value.cpu().contiguous().clone() for name, value in setup.module.state_dict().items()}


def _exact(device: torch.device) -> AbstractContextManager[object]:
    """By default cuDNN rounds to TF32 and may pick algorithms that do not repeat."""
    if device.type != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
