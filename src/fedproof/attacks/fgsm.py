"""Poisoning inputs."""

from typing import Annotated, ClassVar

from pydantic import Field

from fedproof.core.errors import InputError
from fedproof.data import Examples

from .base import DataAttack, PoisonerView


class FGSM(DataAttack):
    """Move each input by epsilon in the direction that raises a clean model's loss (Goodfellow et al., 2015).

    The attackers train that model on their own data. Inputs stay within the range that they had.
    """

    name: ClassVar[str] = "fgsm"

    epsilon: Annotated[float, Field(gt=0, le=1e15)] = 0.3
    """The change in each value, in the units of the model's inputs."""

    def poison(self, examples: Examples, view: PoisonerView) -> Examples:
        if not examples.x.is_floating_point():
            raise InputError("fgsm needs inputs that are floats, not tokens")
        moved = examples.x + self.epsilon * view.input_gradients(examples).sign()
        return Examples(moved.clamp(*examples.x.aminmax()), examples.y)
