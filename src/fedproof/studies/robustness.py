"""The robustness of a module that was trained anywhere."""

from typing import Any

import numpy as np
import torch
from torch import nn

from fedproof.core.errors import InputError, blamed_on
from fedproof.core.keys import Key
from fedproof.core.records import Robustness
from fedproof.core.settings import Positive
from fedproof.data import Examples
from fedproof.data.own import arrays_of
from fedproof.kernels import threads
from fedproof.kernels.devices import exactly
from fedproof.models.base import copy_of, outputs_for
from fedproof.training.engines import choose_engine
from fedproof.training.evaluation import Evaluation
from fedproof.training.pgd import Threat
from fedproof.training.robustness import measure


class _Check(Evaluation):
    epsilon: Positive
    bounds: tuple[float, float] | None


def robustness(
    module: nn.Module, data: Any, epsilon: float, *, bounds: tuple[float, float] | None = None, seed: int = 0,
    **settings: Any,
) -> Robustness:  # fmt: skip
    """Attack a trained module, and say whether its robustness is real. A float32 copy of it is attacked.

    `data` is a pair (x, y) or a Dataset of such items, with classes numbered from 0. Inputs move by at most `epsilon`
    and stay within `bounds`, by default their own range. `settings` are the other keys of a spec's `evaluation`.
    """
    plan = _Check(epsilon=epsilon, bounds=bounds if bounds is None else np.ravel(bounds).tolist(), **settings)
    if idle := settings.keys() & {"every", "metric"}:
        raise InputError("has no effect here", min(idle))
    with blamed_on("data"):
        x, y = arrays_of(data)
    if not isinstance(module, nn.Module) or not list(module.parameters()):
        raise InputError("should be a torch.nn.Module with parameters", "module")
    module = copy_of(module).float().requires_grad_()
    x = x.to(next(module.parameters()).device, torch.float32)
    with blamed_on("data"):
        classes = outputs_for(module, x, y)
    low, high = plan.bounds or (x.min().item(), x.max().item())
    if not low <= x.min() <= x.max() <= high:
        raise InputError(f"the inputs run from {x.min():g} to {x.max():g}, which is outside them", "bounds")
    engine, examples = choose_engine(module, x[[0, 0]], classes, ()), Examples(x, torch.tensor(y).to(x.device).long())
    with threads.claimed(), exactly(x.device):
        return measure(engine, [engine.layout.read(module)], examples, Threat(plan.epsilon, low, high), plan, Key(seed))
