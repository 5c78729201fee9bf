"""What a module does besides computing its output, found by running a copy of it."""

import operator
import random
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fedproof.core.keys import Key
from fedproof.core.own_state import snapshot
from fedproof.models.base import copy_of

from .tracing import Reads

_STOCK_ATTRIBUTES = set(vars(nn.Module()))
_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


@dataclass(frozen=True)
class Habits:
    hooked: bool
    remembers: bool  # it changes its own Python attributes
    draws_in_torch: bool
    draws_in_python: bool
    needs_two: bool  # it can't train on a single example, as BatchNorm on features can't
    takes_channels_last: bool  # which is faster, but breaks a module that calls `view` on images

    @classmethod
    def of(cls, module: nn.Module, sample: Tensor) -> "Habits":
        trial = copy_of(module)
        with Key(0).seeding_globals(sample.device), torch.no_grad():
            before = _observe(trial, sample.device)
            trial.eval()(sample.clone())
            trial.train()(sample.clone())
            remembers, in_torch, in_python = map(operator.ne, before, _observe(trial, sample.device))
            needs_two, hooked = _fails(trial, sample[:1].clone(), ValueError), _is_hooked(module)
            reordered = not (hooked or remembers) and _survives_reordering(trial, sample)
            return cls(hooked, remembers, in_torch, in_python, needs_two, reordered)

    @property
    def draws(self) -> bool:
        return self.draws_in_torch or self.draws_in_python


def _observe(module: nn.Module, device: torch.device) -> tuple[object, object, object]:
    torch_state = torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()
    attributes = [
        (name, snapshot(value))
        for part in module.modules()
        for name, value in vars(part).items()
        if name not in _STOCK_ATTRIBUTES and not name.startswith("_flat_weight")  # an RNN's own bookkeeping
    ]
    return attributes, torch_state.numpy().tobytes(), snapshot((random.getstate(), np.random.get_state()))


def _is_hooked(module: nn.Module) -> bool:
    everywhere = any(getattr(nn.modules.module, f"_global_{hooks}") for hooks in _HOOKS)
    on_parts = any(getattr(part, f"_{hooks}") for part in module.modules() for hooks in _HOOKS)
    return everywhere or on_parts or any(parameter._backward_hooks for parameter in module.parameters())


def to_channels_last(module: nn.Module) -> None:
    for part in module.modules():
        if isinstance(part, nn.Conv2d):
            part.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _survives_reordering(module: nn.Module, sample: Tensor) -> bool:
    """Only where the pass is the same for all inputs does one trial speak for them all."""
    to_channels_last(module)
    with Reads() as reads:
        failed = any(_fails(module.train(mode), sample.clone(), RuntimeError) for mode in (True, False))
    return not (failed or reads.values)


def _fails(module: nn.Module, x: Tensor, error: type[Exception]) -> bool:
    try:
        module(x)
    except error:
        return True
    return False
