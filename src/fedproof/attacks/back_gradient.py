"""Optimising poisoned inputs through the training that they take part in."""

from functools import partial
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fedproof.core.errors import NotApplicable
from fedproof.data import Examples
from fedproof.training.engines import Batch, Engine
from fedproof.training.evaluation import input_gradients
from fedproof.training.layout import Weights
from fedproof.training.slopes import cross_entropy_slopes

from .base import Coalition, DataAttack, PoisonerView
from .search import unit

_CLEAN = 1000  # examples that stand in for everybody else's
_NUDGE = 1e-2  # the length of the finite differences


class BackGradient(DataAttack):
    """Mislabel examples, then move them so that training on them raises the loss most (Munoz-Gonzalez et al., 2017).

    The attackers' own clean data stands in for the federation's. Inputs stay within the range that they had.
    """

    name: ClassVar[str] = "back-gradient"
    is_costly: ClassVar[bool] = True

    share: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The share of each attacker's examples that is poisoned."""
    iterations: Annotated[int, Field(ge=1, le=10**4)] = 10
    """Moves of the poisoned inputs."""
    depth: Annotated[int, Field(ge=1, le=1000)] = 10
    """Steps of gradient descent that each move is differentiated through."""

    def check(self, coalition: Coalition) -> None:
        if isinstance(coalition.domain.extent[0], int):
            raise NotApplicable("back-gradient needs inputs that are floats, not tokens")

    def poison(self, examples: Examples, view: PoisonerView) -> Examples:
        bench, classes, random = view.bench, len(view.coalition.domain.classes), view.key.numpy()
        wrong = (examples.y + torch.from_numpy(random.integers(1, classes, len(examples))).to(examples.y)) % classes
        clean = bench.examples.take(random.permutation(len(bench.examples))[:_CLEAN])
        rate = 0.1 if bench.recipe.optimizer == "adam" else bench.recipe.base_rate
        weight = self.share * view.coalition.attackers / view.coalition.clients
        x, (low, high), start = examples.x.clone(), examples.x.aminmax(), bench.surrogate(view.key)
        for step in np.linspace(0.3, 0.03, self.iterations).tolist():
            slopes = through_training(bench.engine, start, clean, Examples(x, wrong), weight, rate, self.depth)
            x = (x + step * (high - low) * slopes.sign()).clamp(low, high)
        return Examples(x, wrong)


def through_training(
    engine: Engine, model: Weights, clean: Examples, poison: Examples, weight: float, rate: float, depth: int
) -> Tensor:
    """The gradient in the poison of the clean loss after `depth` steps on both, in which the poison has this weight.

    The steps are undone one by one, and products with second derivatives are central differences.
    """

    def gradient(at: Tensor, examples: Examples) -> Tensor:
        out, slopes = (
            torch.empty_like(at[None]),
            partial(cross_entropy_slopes, labels=examples.y, scale=1 / len(examples)),
        )
        engine.gradients(Weights(at[None], model.buffers[None].clone()), Batch.of_one(examples.x.clone()), slopes, out)
        return out[0]

    def training(at: Tensor) -> Tensor:
        return gradient(at, clean).lerp_(gradient(at, poison), weight)

    path, total = [model.parameters], torch.zeros_like(poison.x)
    for _ in range(depth):
        path.append(path[-1] - rate * training(path[-1]))
    adjoint = gradient(path.pop(), clean)
    for at in reversed(path):
        ahead, behind = at + _NUDGE * unit(adjoint), at - _NUDGE * unit(adjoint)
        scale = rate * float(adjoint.norm()) / (2 * _NUDGE)
        pulls = [input_gradients(engine, Weights(side, model.buffers), poison) for side in (ahead, behind)]
        total -= scale * weight / len(poison) * (pulls[0] - pulls[1])
        adjoint = adjoint - scale * (training(ahead) - training(behind))
    return total
