"""Playing a federation's rounds, and summing them up."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from fedproof.attacks import DataAttack
from fedproof.core.records import Evidence, Outcome, Point
from fedproof.data.population import HeldOut
from fedproof.federation.failures import islands
from fedproof.kernels import threads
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
    experiment, model = setup.experiment, setup.start
    with threads.claimed(), torch.no_grad(), exactly(setup.device):
        ledger, examiner = Ledger(setup, witnessed=keep == "evidence"), _Examiner(setup)
        examiner.examine(model, 0)
        for turn in experiment.topology.play(setup.federation, model):
            model = turn.model
            ledger.add(turn)
            if not turn.ends_round:
                continue
            after_round()
            if experiment.evaluation.is_due(turn.number, experiment.rounds):
                lost = not model.parameters.isfinite().all(dim=-1).any()  # and there is no way back
                examiner.examine(model, turn.number, final=lost or turn.number == experiment.rounds)
                if lost:
                    break
        state_dict = None if keep == "scores" else _state_dict(setup, examiner.test.representative(model))
        return Finished(examiner.outcome(model, ledger), ledger.evidence(), state_dict)


class _Examiner:
    def __init__(self, setup: Setup) -> None:
        self._setup, self.test, self._curve = setup, Scorer(setup, setup.population.test), list[Point]()
        attacks = (attack for attack in setup.experiment.attacks if isinstance(attack, DataAttack))
        probe = next(
            filter(None, (a.probe(setup.population.test.examples, setup.dataset.domain) for a in attacks)), None
        )
        self._triggered = probe and Scorer(setup, HeldOut(probe, np.full(len(probe), -1)))

    def examine(self, model: Weights, number: int, final: bool = True) -> None:
        self._score, target = self.test.overall(model, final), self._setup.cast.target
        self._curve.append(
            Point(
                round=number,
                accuracy=self._score.accuracy,
                loss=self._score.loss,
                target_accuracy=None if target is None else self._score.class_accuracy[target],
                attack_success=self._triggered.overall(model, final).accuracy if self._triggered else None,
            )
        )

    def outcome(self, model: Weights, ledger: Ledger) -> Outcome:
        setup, score, last = self._setup, self._score, self._curve[-1]
        federation, ids, validator = setup.federation, setup.population.ids, Scorer(setup, setup.validation)
        validation = validator.overall(model) if len(setup.validation.examples) else None
        finite = self.test.representative(model).parameters.isfinite().all()
        return Outcome(
            status="finished" if finite and score.loss is not None and not ledger.honest_all_failed else "diverged",
            **last.model_dump(exclude={"round"}),
            class_accuracy=score.class_accuracy,
            client_accuracy=self.test.by_client(model, score)[0],
            target=None if setup.cast.target is None else setup.dataset.classes[setup.cast.target],
            client_attack_success=self._triggered.accuracies(model) if self._triggered else [],
            identification=ledger.identification(),
            robust_accuracy=self.test.robustness(model),
            validation_accuracy=validation.accuracy if validation else None,
            validation_loss=validation.loss if validation else None,
            client_validation_loss=validator.by_client(model, validation)[1] if validation else [],
            validation_confusion=validation.confusion.tolist() if validation else [],
            classes=list(setup.dataset.classes),
            class_totals=score.totals.tolist(),
            confusion=score.confusion.tolist(),
            curve=self._curve,
            topology=setup.experiment.topology.name,
            islands=None
            if federation.edges is None
            else len(set(islands(federation.edges, len(ids))[federation.members])),
            rule=federation.defence.caption(without=("f",)),
            f=federation.f if setup.uses_f else None,
            clients=len(ids),
            names=None if isinstance(ids, range) else list(ids),
            attackers=[ids[number] for number in np.flatnonzero(federation.adversary.members).tolist()],
            rounds_over_f=ledger.tally["over_f"] if setup.uses_f else None,
            rounds_skipped=ledger.tally["skipped"],
            updates_dropped=ledger.tally["dropped"],
            updates_lost=ledger.tally["lost"],
            device=setup.device.type,
            engine=setup.engine.name,
            engine_reason=setup.engine.reason,
        )


def _state_dict(setup: Setup, model: Weights) -> dict[str, Tensor]:
    setup.engine.layout.write(model, setup.module)
    # Cloned, because safetensors refuses tensors that share memory, as tied weights do.
    return {name: value.cpu().contiguous().clone() for name, value in setup.module.state_dict().items()}


def exactly(device: torch.device) -> AbstractContextManager[object]:
    """By default cuDNN rounds to TF32 and may pick algorithms that do not repeat."""
    if device.type != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
