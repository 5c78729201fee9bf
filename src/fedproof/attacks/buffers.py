"""Poisoning what a model keeps beside its weights."""

from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor

from .base import AttackerView, UpdateAttack


class Statistics(UpdateAttack):
    """Send an honest update, with running statistics such as BatchNorm's far off. Without any, it does nothing."""

    name: ClassVar[str] = "statistics"

    shift: Annotated[float, Field(ge=-1e30, le=1e30)] = 1000.0
    """What is added to each of them."""

    def craft(self, view: AttackerView) -> Tensor:
        return view.own.matrix

    def craft_buffers(self, honest: Tensor) -> Tensor:
        return honest + self.shift
