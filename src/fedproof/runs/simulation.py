"""Playing a federation's rounds, and summing them up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from torch import Tensor

from fedproof.attacks import DataAttack
from fedproof.core import own_state
from fedproof.core.records import Evidence, Outcome, Point
from fedproof.core.state import Stateful, Unsavable
from fedproof.data.population import HeldOut
from fedproof.federation.failures import islands
from fedproof.kernels import threads
from fedproof.kernels.devices import exactly
from fedproof.training.layout import Weights

from .checkpoint import Checkpoint
from .fingerprint import own_files
from .ledger import Ledger
from .scoring import Scorer
from .setup import Setup

# Beside the scores: robustness on the validation set in place of the test set; the model; or that and all evidence.
Keep = Literal["scores", "validation", "model", "evidence"]


@dataclass(frozen=True)
class Finished:
    outcome: Outcome
    evidence: Evidence
    state_dict: dict[str, Tensor] | None


def simulate(
    setup: Setup,
    after_round: Callable[[], None] = lambda: None,
    keep: Keep = "scores",
    checkpoint: Checkpoint | None = None,
) -> Finished:
    experiment = setup.experiment
    with threads.claimed(), exactly(setup.device):
        run = _Run(setup, Ledger(setup, witnessed=keep == "evidence"), _Examiner(setup), bool(checkpoint))
        if checkpoint:
            checkpoint.resume(run)
        if not run.done:
            run.examiner.examine(run.model, 0)
        for turn in experiment.topology.play(setup.federation, run.model, run.done):
            run.parts, run.done = turn.model.parts, turn.number
            run.ledger.add(turn)
            if not turn.ends_round:
                continue
            after_round()
            if experiment.evaluation.is_due(turn.number, experiment.rounds):
                lost = not turn.model.parameters.isfinite().all(dim=-1).any()  # and there is no way back
                run.examiner.examine(turn.model, turn.number, final=lost or turn.number == experiment.rounds)
                if lost:
                    break
            if checkpoint and turn.number < experiment.rounds:
                checkpoint.offer(run)
        model = run.examiner.test.representative(run.model)
        state_dict = None if keep in ("scores", "validation") else _state_dict(setup, model)
        return Finished(
            run.examiner.outcome(run.model, run.ledger, keep == "validation"), run.ledger.evidence(), state_dict
        )


class _Run(Stateful):
    kept = ("done", "parts", "federation", "ledger", "examiner")

    def __init__(self, setup: Setup, ledger: Ledger, examiner: "_Examiner", saved: bool) -> None:
        self.done, self.parts, self.federation = 0, setup.start.parts, setup.federation
        self.ledger, self.examiner, self._setup = ledger, examiner, setup
        self._at_start = self._own_variables() if saved else []

    @property
    def model(self) -> Weights:
        return Weights(*self.parts)

    def state(self) -> dict[str, Any]:
        experiment = self._setup.experiment
        stages = [experiment.topology, experiment.selection, *(tap.attack for tap in self.federation.network.wiretaps)]
        if self._setup.engine.has_a_memory or not all(stage.is_built_in for stage in stages):
            raise Unsavable("the model or a component may keep state of its own")
        if self._own_variables() != self._at_start:
            raise Unsavable("your code keeps state in its own variables, not in `state`")
        return super().state()

    def _own_variables(self) -> list[list[object]]:
        return [own_state.variables(path) for path in sorted(own_files(self._setup.experiment.table()))]


class _Examiner(Stateful):
    kept = ("_curve",)

    def __init__(self, setup: Setup) -> None:
        self._setup, self.test, self._curve = setup, Scorer(setup, setup.population.test), list[dict[str, Any]]()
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
            ).model_dump()
        )

    def outcome(self, model: Weights, ledger: Ledger, validating: bool) -> Outcome:
        setup, score, last = self._setup, self._score, Point(**self._curve[-1])
        federation, ids, validator = setup.federation, setup.population.ids, Scorer(setup, setup.validation)
        validation = validator.overall(model) if len(setup.validation.examples) else None
        robust = (validator if validating else self.test).robustness(model)
        validated = {setup.metric.title: validator.by_metric(model)} if validation else {}
        validated |= {"robust accuracy": robust.worst} if validating and robust else {}
        finite = self.test.representative(model).parameters.isfinite().all()
        return Outcome(
            status="finished" if finite and score.loss is not None and not ledger.honest_all_failed else "diverged",
            **last.model_dump(exclude={"round"}),
            class_accuracy=score.class_accuracy,
            client_accuracy=self.test.by_client(model, score)[0],
            target=None if setup.cast.target is None else setup.dataset.classes[setup.cast.target],
            client_attack_success=self._triggered.accuracies(model) if self._triggered else [],
            identification=ledger.identification(),
            robust_accuracy=None if validating else robust,
            metric=setup.metric.title,
            score=self.test.by_metric(model),
            client_score=self.test.clients_by_metric(model),
            validation_scores={name: value for name, value in validated.items() if value is not None},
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
