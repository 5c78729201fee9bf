"""The tuned path: a chain of layers on compiled kernels."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedproof.kernels.jit import Array
from fedproof.kernels.threads import cut

from ..layout import Layout, Weights
from .base import Batch, Engine, Slopes
from .layers import Layer, Pass, Weighted

# Multiplications in one forward pass: enough to make Python's share small.
_GROUP_COST, _SLICE_COST = 150_000_000, 40_000_000
_GROUP_VALUES = 600_000  # inputs and activations of a group: few enough to stay in the cache


class Tuned(Engine):
    name = "tuned"

    def __init__(self, layout: Layout, training: list[Layer], evaluating: list[Layer]) -> None:
        super().__init__(layout, training[-1].shape[0], "every layer has a kernel")
        self.training, self.evaluating = training, evaluating
        self._first_weighted = next(i for i, layer in enumerate(training) if isinstance(layer, Weighted))
        self._cost = sum(layer.cost for layer in training)
        self._values = sum(math.prod(layer.source) for layer in training if isinstance(layer, Weighted))

    def gradients(self, models: Weights, batch: Batch, slopes: Slopes, out: Tensor) -> None:
        run = Pass(batch, models.parameters.numpy(), keeps_graph=True)
        flow, saved = _forward(self.training, run)
        flow, rows = _slopes_at(flow, slopes), out.numpy()
        for i in reversed(range(self._first_weighted, len(saved))):
            flow = self.training[i].backward(flow, saved.pop(), run, rows, onward=i > self._first_weighted)

    def scores(self, model: Weights, x: Tensor) -> Tensor:
        run = Pass(Batch.of_one(x), model.parameters.numpy()[None], keeps_graph=False)
        return torch.from_numpy(_forward(self.evaluating, run)[0])

    def input_gradients(self, models: Weights, batch: Batch, slopes: Slopes) -> Tensor:
        run = Pass(batch, models.parameters.numpy(), keeps_graph=True)
        flow, saved = _forward(self.evaluating, run)
        flow = _slopes_at(flow, slopes)
        for layer in reversed(self.evaluating):
            flow = layer.backward(flow, saved.pop(), run, None, onward=True)
        return torch.from_numpy(flow).view(batch.x.shape)

    def groups(self, models: int, batch: int, steps: int = 1) -> list[slice]:
        at_once = min(_GROUP_COST // self._cost, _GROUP_VALUES // self._values) // max(batch, 16)
        if steps > 1:  # each model then has weights and a gradient of its own to keep in the cache
            at_once = min(at_once, _GROUP_VALUES // (2 * self.layout.parameters.size))
        worth_two = models * batch * steps * self._cost > _SLICE_COST  # even if one group could hold them all
        return cut(models, max(-(-models // max(at_once, 1)), 1 + worth_two))

    def slices(self, examples: int) -> list[slice]:
        # Each slice repacks the weights, which only enough examples can pay for.
        return cut(examples, min(-(-examples * self._cost // _SLICE_COST), examples // 32))


def _forward(layers: list[Layer], run: Pass) -> tuple[Array, list[Any]]:
    flow, saved = np.ascontiguousarray(run.batch.x.numpy()).reshape(len(run.batch.x), -1), []
    for layer in layers:
        flow, kept = layer.forward(flow, run)
        saved.append(kept)
    return flow, saved


def _slopes_at(scores: Array, slopes: Slopes) -> Array:
    return slopes(torch.from_numpy(scores)).contiguous().numpy()
