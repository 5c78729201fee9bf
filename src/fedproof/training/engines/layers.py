"""The steps of the tuned path. Between two steps, an example is one contiguous row of a float32 array."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedproof.kernels import convolution, dense, sampling
from fedproof.kernels.convolution import Pair
from fedproof.kernels.jit import Array, aligned
from fedproof.kernels.matmul import padded, transpose_each

from .base import Batch
from .loop import pull_back

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Pass:
    """What all layers share during one forward and backward pass."""

    batch: Batch
    weights: Array
    keeps_graph: bool


@dataclass(frozen=True)
class Layer(ABC):
    shape: Shape  # of one example's output, as PyTorch sees it

    @property
    def cost(self) -> int:
        """Roughly, multiplications for one example."""
        return 8 * math.prod(self.shape)

    @abstractmethod
    def forward(self, x: Array, run: Pass) -> tuple[Array, Any]:
        """The output, and whatever `backward` needs."""

    @abstractmethod
    def backward(self, slopes: Array, saved: Any, run: Pass, out: Array | None, onward: bool) -> Array:
        """Write any weights' gradients to `out`, and return the input's gradient if it is wanted `onward`."""


@dataclass(frozen=True)
class Weighted(Layer):
    source: Shape
    offset: int  # of the weights in the flat vector
    biases: int
    relu: bool


@dataclass(frozen=True)
class Dense(Weighted):
    @property
    def cost(self) -> int:
        return self.source[0] * padded(self.shape[0])

    def forward(self, x: Array, run: Pass) -> tuple[Array, Any]:
        y, packed = aligned(len(x), self.shape[0]), aligned(self.source[0], padded(self.shape[0]))
        dense.forward(x, run.batch.starts, run.weights, self.offset, self.biases, self.relu, packed, y)
        return y, (x, y)

    def backward(self, slopes: Array, saved: Any, run: Pass, out: Array | None, onward: bool) -> Array:
        (x, y), starts = saved, run.batch.starts
        if self.relu:
            dense.silence(slopes, y)
        if out is not None:
            dense.weight_gradients(x, starts, slopes, self.offset, self.biases, out)
        if not onward:
            return slopes
        earlier = aligned(*x.shape)
        dense.input_gradients(starts, slopes, run.weights, self.offset, earlier)
        return earlier


@dataclass(frozen=True)
class Convolution(Weighted):
    """Channels-last, with any ReLU and max-pooling that follow it."""

    size: Pair
    stride: Pair
    padding: Pair
    dilation: Pair
    window: Pair = (1, 1)
    window_stride: Pair = (1, 1)

    @cached_property
    def geometry(self) -> convolution.Geometry:
        filters, height, width = self.shape
        return convolution.geometry(
            self.source, filters, self.size, self.stride, self.padding, self.dilation,
            self.window, self.window_stride, (height, width),
        )  # fmt: skip

    @property
    def cost(self) -> int:
        return self.geometry.corners.size * len(self.geometry.taps) * padded(self.shape[0])

    def forward(self, x: Array, run: Pass) -> tuple[Array, Any]:
        y, winners = aligned(2, len(x), math.prod(self.shape))
        work, starts = convolution.scratch(self.geometry), run.batch.starts
        convolution.forward(
            x, starts, run.weights, self.offset, self.biases, self.relu, self.geometry, work, y, winners
        )
        return y, (x, winners, work)

    def backward(self, slopes: Array, saved: Any, run: Pass, out: Array | None, onward: bool) -> Array:
        (x, winners, work), starts = saved, run.batch.starts
        small = convolution.has_small_patches(self.geometry)
        if out is not None:
            gradients = convolution.weight_gradients_of_small_patches if small else convolution.weight_gradients
            gradients(x, starts, slopes, winners, self.offset, self.biases, self.geometry, work, out)
        if not onward:
            return slopes
        earlier = aligned(*x.shape)
        onwards = convolution.input_gradients_of_small_patches if small else convolution.input_gradients
        onwards(starts, slopes, winners, run.weights, self.offset, self.geometry, work, earlier)
        return earlier


@dataclass(frozen=True)
class Reorder(Layer):
    """Move the channels of an image to the end, or back to the front."""

    to_last: bool

    def forward(self, x: Array, run: Pass) -> tuple[Array, Any]:
        return self._moved(x, self.to_last), None

    def backward(self, slopes: Array, saved: Any, run: Pass, out: Array | None, onward: bool) -> Array:
        return self._moved(slopes, not self.to_last)

    def _moved(self, x: Array, to_last: bool) -> Array:
        moved = aligned(*x.shape)
        transpose_each(x, self.shape[0] if to_last else math.prod(self.shape[1:]), moved)
        return moved


@dataclass(frozen=True)
class Dropout(Layer):
    """Drops single values, or whole channels of a channels-last image."""

    share: float
    whole_channels: bool
    position: int  # in the model, so that each dropout layer has draws of its own

    def forward(self, x: Array, run: Pass) -> tuple[Array, Any]:
        mask = self.mask(run.batch)
        return self.backward(x, mask, run, None, True), mask

    def backward(self, slopes: Array, saved: Any, run: Pass, out: Array | None, onward: bool) -> Array:
        return (slopes.reshape(len(slopes), -1, saved.shape[1]) * saved[:, None]).reshape(slopes.shape)

    def mask(self, batch: Batch) -> Array:
        draws = aligned(len(batch.x), self.shape[0] if self.whole_channels else math.prod(self.shape))
        for model in range(batch.models):
            key = np.uint64(batch.key(model).at(self.position).value)
            sampling.uniform(key, 0, draws[batch.starts[model] : batch.starts[model + 1]])
        return np.multiply(draws >= self.share, np.float32(1 / (1 - self.share)), out=draws)


@dataclass(frozen=True)
class TorchFunction(Layer):
    """A function without weights that treats each example on its own. Torch computes it for all models at once."""

    source: Shape
    function: Callable[[Tensor], Tensor]
    channels_last: bool

    def forward(self, x: Array, run: Pass) -> tuple[Array, Any]:
        flat = torch.from_numpy(x).requires_grad_(run.keeps_graph)
        with torch.enable_grad():
            if self.channels_last:
                images = flat.view(len(x), *self.source[1:], self.source[0]).movedim(-1, 1)
                y = self.function(images).movedim(1, -1)
            else:
                y = self.function(flat.view(len(x), *self.source))
            y = y.reshape(len(x), -1).contiguous()
        return y.detach().numpy(), (flat, y)

    def backward(self, slopes: Array, saved: Any, run: Pass, out: Array | None, onward: bool) -> Array:
        x, y = saved
        with torch.enable_grad():
            return pull_back(y, lambda _: torch.from_numpy(slopes), [x])[0].contiguous().numpy()
