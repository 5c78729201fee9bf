"""Attacks that make no attempt to fit the server's rule."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field
from torch import Tensor

from .base import AttackerView, Coalition, InformedAttack, UpdateAttack

Magnitude = Annotated[float, Field(gt=0, le=1e36)]


class Gaussian(InformedAttack):
    """Draw each coordinate from a normal fitted to the honest updates (Fang et al., 2020).

    It is a control: it resembles an honest update and does next to no harm. For large noise, see `noise`.
    """

    name: ClassVar[str] = "gaussian"

    def check(self, coalition: Coalition) -> None:
        self.need_a_spread(coalition)

    def craft(self, view: AttackerView) -> Tensor:
        mean, deviation = view.everyone.moments()
        return view.key.normal(view.own.n, mean).mul_(deviation).add_(mean)


class Noise(UpdateAttack):
    """Add Gaussian noise to the honest update."""

    name: ClassVar[str] = "noise"

    std: Magnitude = 1.0
    """The standard deviation in each coordinate."""

    def craft(self, view: AttackerView) -> Tensor:
        honest = view.own.matrix
        return view.key.normal(len(honest), honest[0]).mul_(self.std).add_(honest)


class SignFlip(UpdateAttack):
    """Send the honest update reversed."""

    name: ClassVar[str] = "sign-flip"

    scale: Magnitude = 1.0
    """What the reversed update is multiplied by."""

    def craft(self, view: AttackerView) -> Tensor:
        return view.own.matrix.mul_(-self.scale)


class NonFinite(UpdateAttack):
    """Send NaN or infinity, which ruins any rule that is not screened."""

    name: ClassVar[str] = "non-finite"

    value: Literal["nan", "inf"] = "nan"
    """What every coordinate holds."""

    def craft(self, view: AttackerView) -> Tensor:
        return view.own.zeros().fill_(float(self.value))
