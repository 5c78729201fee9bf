"""Attacks that need no data and see no update, only the global model. They suit fake clients."""

import math
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from .base import AttackerView, UpdateAttack, last_step
from .crude import Magnitude
from .search import unit

_CHECKED_EVERY, _BACK_OFF, _WEAKEST = 50, 0.7, 0.5


class MPAF(UpdateAttack):
    """Drag the model towards a fixed useless one (Cao and Gong, 2022): the first that it sees, shuffled."""

    name: ClassVar[str] = "mpaf"

    scale: Magnitude = 1e6
    """What the difference is multiplied by."""

    def craft(self, view: AttackerView) -> Tensor:
        if "base" not in view.state:
            layers, random = view.layout.parameters.views(view.model.parameters), view.key.numpy()
            view.state["base"] = torch.cat([layer.flatten()[random.permutation(layer.numel())] for layer in layers])
        return (view.state["base"] - view.model.parameters) * self.scale


class PoisonedFL(UpdateAttack):
    """Push each weight the same random way in every round, as hard as seems to get through (Xie et al., 2024)."""

    name: ClassVar[str] = "poisonedfl"

    scale: Magnitude = 8.0
    """Its first length, in global steps. It shrinks whenever 50 rounds have not moved the model its way."""

    def craft(self, view: AttackerView) -> Tensor:
        state, model, step = view.state, view.model.parameters, last_step(view.model, view.state)
        if step is None:
            signs = view.key.uniform(1, model)[0].sub_(0.5).sign_()
            state |= {"signs": signs, "scale": self.scale, "rounds": 0, "mark": model.clone(), "sent": 0 * model}
            return state["sent"]
        state["rounds"] += 1
        if state["rounds"] % _CHECKED_EVERY == 0:
            agreeing = int(((model - state["mark"]).sign() == state["signs"]).sum())
            by_chance = len(model) / 2 + 2.326 * math.sqrt(len(model)) / 2  # at 99% confidence
            if agreeing < by_chance and state["scale"] * _BACK_OFF >= _WEAKEST:
                state["scale"] *= _BACK_OFF
            state["mark"] = model.clone()
        length = float(step.double().norm())
        state["sent"] = unit((step - length * unit(state["sent"])).abs()) * state["signs"] * (state["scale"] * length)
        return state["sent"]


class FreeRider(UpdateAttack):
    """Take the model without training (Lin et al., 2019). It cheats the others, but hardly harms the model."""

    name: ClassVar[str] = "free-rider"

    sends: Literal["last-step", "zero"] = "last-step"
    """The global model's last change, or nothing."""
    disguise: Annotated[float, Field(ge=0, le=1e6)] = 0.1
    """The length of the noise that each adds, as a share of that change's."""

    def craft(self, view: AttackerView) -> Tensor:
        if (step := last_step(view.model, view.state)) is None:
            return view.own.zeros()
        noise = view.key.normal(view.own.n, step).mul_(self.disguise * float(step.norm()) / math.sqrt(len(step)))
        return noise.add_(step) if self.sends == "last-step" else noise
