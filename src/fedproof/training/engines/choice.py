"""Choosing an engine from the module and its device. Timing plays no part, so results repeat."""

import warnings
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from fedproof.core.errors import describe
from fedproof.core.keys import Key
from fedproof.kernels.devices import has_kernels
from fedproof.models.base import copy_of

from ..layout import Layout
from .base import Batch, Engine
from .habits import Habits
from .loop import Loop
from .lowering import lower
from .one_logit import OneLogit
from .tracing import Unproven, trace
from .tuned import Tuned
from .vectorized import Vectorized


def choose_engine(module: nn.Module, sample: Tensor, classes: int, batch_sizes: Iterable[int]) -> Engine:
    """The fastest engine that provably computes what the module does. `sample` holds two inputs."""
    with Key(0).seeding_globals(sample.device), torch.no_grad():
        one_logit = classes == 2 and copy_of(module).eval()(sample.clone()).numel() == len(sample)
    engine = _fastest(module, sample, 1 if one_logit else classes, batch_sizes)
    return OneLogit(engine) if one_logit else engine


def _fastest(module: nn.Module, sample: Tensor, classes: int, batch_sizes: Iterable[int]) -> Engine:
    habits = Habits.of(module, sample)
    try:
        if habits.hooked:
            raise Unproven("it has hooks")
        if habits.remembers:
            raise Unproven("it keeps state in Python attributes")
        if habits.draws_in_python:
            raise Unproven("it draws random numbers in Python")
        if has_kernels(sample.device):
            return _tuned(copy_of(module), sample, batch_sizes)
        return _vectorized(module, habits, sample, classes)
    except Unproven as objection:
        return Loop(module, habits, classes, str(objection))


def _tuned(module: nn.Module, sample: Tensor, batch_sizes: Iterable[int]) -> Engine:
    if sample.dtype != torch.float32:
        raise Unproven("its inputs are integers")
    for part in module.modules():
        stock = type(part).__module__.startswith("torch.nn") and not isinstance(part, nn.Linear | nn.Conv2d)
        if stock and list(part.parameters(recurse=False)):
            raise Unproven(f"{type(part).__name__} has no kernel")
    layout, shape = Layout(module), tuple(sample.shape[1:])
    training = lower(trace(module.train(), sample[0], batch_sizes), module, layout, shape)
    return Tuned(layout, training, lower(trace(module.eval(), sample[0], ()), module, layout, shape))


def _vectorized(module: nn.Module, habits: Habits, sample: Tensor, classes: int) -> Engine:
    if len(dict(module.named_parameters(remove_duplicate=False))) > len(dict(module.named_parameters())):
        raise Unproven("it has tied weights")
    engine = Vectorized(module, habits, classes, "clients are batched on the device")
    models = engine.layout.read(module).repeated(2)
    batch = Batch(torch.cat([sample, sample]), np.array([0, 2, 4]), Key)
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):  # vmap warns when it loops inside
            engine.gradients(models, batch, torch.ones_like, torch.empty_like(models.parameters))
    except Exception as error:
        raise Unproven(f"vmap can't batch it ({describe(error)})") from error
    return engine
