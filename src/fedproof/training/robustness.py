"""Accuracy under attacks on the inputs, measured so that hiding gradients does not raise it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedproof.core.keys import Key
from fedproof.core.records import Robustness
from fedproof.data import Examples, Holdings
from fedproof.kernels.jit import Array
from fedproof.models import MLP, StridedCNN

from .engines import Batch, Engine, choose_engine
from .evaluation import Evaluation
from .layout import Weights
from .local import Trainer
from .pgd import Box, Threat
from .recipe import Training
from .slopes import cross_entropy_slopes, margin_slopes

Loss = Callable[[Tensor, Tensor], Tensor]  # from scores and labels to slopes

ATTACKS = ("fgsm", "pgd", "restarts", "margin", "transfer")

_SUBSTITUTE = Training(optimizer="adam", lr=0.003, steps=300)
_TRANSFER_STEPS = 20


def measure(
    engine: Engine, models: list[Weights], examples: Examples, threat: Threat, plan: Evaluation, key: Key
) -> Robustness:
    """Several models share the examples out, which gives their mean at the cost of one."""
    if len(examples) > plan.examples:
        examples = examples.take(np.sort(Key(0).at("robustness").numpy().permutation(len(examples))[: plan.examples]))
    box, rows = threat.around(examples.x), np.arange(len(examples))
    trial = _Trial(box, examples.y, _transferred(examples, engine.classes, box, key.at("transfer")), plan, key)
    shares = [(_Target(engine, model), rows[first :: len(models)]) for first, model in enumerate(models[: len(rows)])]
    pieces = [(target, own[part]) for target, own in shares for part in engine.slices(len(own))]
    engine.each(lambda piece: trial.run(*piece), pieces)
    return trial.summary()


@dataclass(frozen=True)
class _Target:
    engine: Engine
    model: Weights

    def answers(self, x: Tensor) -> Tensor:
        return _answers(self.engine.scores(self.model, x))

    def probe(self, x: Tensor, labels: Tensor, loss: Loss) -> tuple[Tensor, Tensor]:
        """The inputs' gradients, and which inputs are classified rightly."""
        right = torch.empty_like(labels, dtype=torch.bool)

        def slopes(values: Tensor) -> Tensor:
            torch.eq(_answers(values), labels, out=right)
            return loss(values, labels)

        return self.engine.input_gradients(self.model[None], Batch.of_one(x), slopes), right

    def pgd(self, box: Box, x: Tensor, labels: Tensor, steps: list[float]) -> Tensor:
        """The last point, as the usual libraries return it."""
        for step in steps:
            box.climb(x, self.probe(x, labels, cross_entropy_slopes)[0], step)
        return x

    def survivors(self, box: Box, x: Tensor, labels: Tensor, steps: list[float], loss: Loss) -> Tensor:
        """A mask of the inputs that no point of the search fools. One that falls is searched no further."""
        standing, left = torch.zeros_like(labels, dtype=torch.bool), torch.arange(len(x), device=x.device)
        for step in [*steps, 0.0]:
            gradient, right = self.probe(x, labels, loss)
            box.climb(x, gradient, step)
            if not right.all():
                box, x, labels, left = box[right], x[right], labels[right], left[right]
            if not len(left):
                break
        return standing.index_fill_(0, left, True)


class _Trial:
    """Which examples survive each attack."""

    def __init__(self, box: Box, labels: Tensor, transferred: Tensor, plan: Evaluation, key: Key) -> None:
        self._box, self._labels, self._transferred, self._plan, self._key = box, labels, transferred, plan, key
        self._answers, self._flat = torch.empty_like(labels), torch.empty_like(labels, dtype=torch.bool)
        self._stands = {attack: torch.empty_like(self._flat) for attack in ATTACKS}

    def run(self, target: _Target, rows: Array) -> None:
        index, plan = torch.as_tensor(rows, device=self._labels.device), self._plan
        box, labels = self._box[index], self._labels[index]
        self._answers[index] = target.answers(box.centre)
        gradient, clean = target.probe(box.centre, labels, cross_entropy_slopes)
        self._flat[index] = (gradient.nan_to_num().flatten(1) == 0).all(dim=1)
        even = [plan.step] * plan.steps
        points = {
            "fgsm": box.climb(box.centre.clone(), gradient, 1.0),
            "pgd": target.pgd(box, box.random(rows, self._key.at("pgd")), labels, even),
            "transfer": self._transferred[index],
        }
        stands = {attack: clean & (target.answers(x) == labels) for attack, x in points.items()}
        shrinking = np.geomspace(1, 0.02, plan.steps).tolist()
        for attack, steps, loss in [("restarts", even, cross_entropy_slopes), ("margin", shrinking, margin_slopes)]:
            left = (stands["pgd"] if attack == "restarts" else clean).clone()
            for restart in range(plan.restarts):
                if len(open_rows := left.nonzero()[:, 0]):
                    start = box[open_rows].random(rows[open_rows.cpu().numpy()], self._key.at(attack, restart))
                    left[open_rows] = target.survivors(box[open_rows], start, labels[open_rows], steps, loss)
            stands[attack] = left
        for attack, mask in stands.items():
            self._stands[attack][index] = mask

    def summary(self) -> Robustness:
        accuracy = {attack: _share(mask) for attack, mask in self._stands.items()}
        worst, right = _share(torch.stack(list(self._stands.values())).all(dim=0)), self._answers == self._labels
        # A collapsed model has no gradients either, but gives all such inputs one answer.
        telling = right & (self._answers != self._answers.cpu().mode().values.item())
        vanishing = _share(self._flat[telling]) if _share(telling) >= 0.05 else 0.0
        return Robustness(
            **accuracy,
            worst=worst,
            clean=_share(right),
            vanishing=vanishing,
            masked=_is_masked(accuracy["pgd"], worst, min(accuracy["fgsm"], accuracy["transfer"]), vanishing),
            epsilon=self._plan.epsilon,
            examples=len(right),
        )


def _is_masked(pgd: float, worst: float, weak_attack: float, vanishing: float) -> bool:
    """Plain PGD is up to 20 points too kind to honest models with soft scores, so a small gap needs a second sign."""
    second_sign = vanishing > 0.05 or weak_attack < pgd - 0.02
    return pgd - worst > (0.1 if second_sign else 0.3) or vanishing > 0.5


def _transferred(examples: Examples, classes: int, box: Box, key: Key) -> Tensor:
    """PGD examples against a substitute that the attacker trains on the very inputs it means to change."""
    mean, spread = examples.x.mean(), examples.x.std().nan_to_num().clamp(min=1e-30)
    images = examples.x.ndim == 4 and min(examples.x.shape[2:]) >= 4
    inputs = Examples((examples.x - mean) / spread, examples.y)
    with key.seeding_globals():
        module = (StridedCNN() if images else MLP()).build(tuple(inputs.x.shape[1:]), classes).to(examples.x.device)
    engine = choose_engine(module, inputs.x[[0, 0]], classes, ())
    trainer, start = (
        Trainer(engine, _SUBSTITUTE, inputs, Holdings.of_one(np.arange(len(inputs)))),
        engine.layout.read(module),
    )
    substitute, x = _Target(engine, trainer.train_one(start, key)), box.centre.clone()

    def attack(part: slice) -> None:
        for _ in range(_TRANSFER_STEPS):
            gradient = substitute.probe((x[part] - mean) / spread, examples.y[part], margin_slopes)[0]
            box[part].climb(x[part], gradient, 2.5 / _TRANSFER_STEPS)

    engine.each(attack, engine.slices(len(x)))
    return x


def _answers(values: Tensor) -> Tensor:
    """-1 where the scores are not finite."""
    best, answers = values.max(dim=1)
    return answers.where(best.isfinite(), -1)


def _share(mask: Tensor) -> float:
    return int(mask.sum()) / len(mask)
