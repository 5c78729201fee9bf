"""Poisoning inputs."""

from typing import Annotated, ClassVar

from pydantic import Field

from fedproof.core.errors import NotApplicable
from fedproof.data import Examples
from fedproof.training.evaluation import input_gradients

from .base import Coalition, DataAttack, PoisonerView


class FGSM(DataAttack):
    """Move each input by epsilon in the direction that raises a clean model's loss (Goodfellow et al., 2015).

    The attackers train that model on their own data. Inputs stay within the range that they had.
    """

    name: ClassVar[str] = "fgsm"
    is_costly: ClassVar[bool] = True

    epsilon: Annotated[float, Field(gt=0, le=1e15)] = 0.3
    """The change in each value, in the units of the model's inputs."""

    def check(self, coalition: Coalition) -> None:
        if isinstance(coalition.domain.extent[0], int):
            raise NotApplicable("fgsm needs inputs that are floats, not tokens")

    def poison(self, examples: Examples, view: PoisonerView) -> Examples:
        clean = view.bench.surrogate(view.key)
        moved = examples.x + self.epsilon * input_gradients(view.bench.engine, clean, examples).sign()
        return Examples(moved.clamp(*examples.x.aminmax()), examples.y)
