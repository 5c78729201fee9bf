"""Turning traced torch calls into the tuned path's layers."""

import inspect
import math
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from fedproof.kernels.convolution import Pair

from ..layout import Layout
from .layers import Convolution, Dense, Dropout, Layer, Reorder, Shape, TorchFunction, Weighted
from .tracing import RESHAPES, Call, Stored, Unproven

# Functions that treat each example on its own, whatever their arguments.
_PER_EXAMPLE = {
    "relu", "relu6", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "mish", "softplus", "tanh", "sigmoid",
    "hardtanh", "hardswish", "hardsigmoid", "clamp", "add", "sub", "mul", "div", "neg",
}  # fmt: skip
_PER_IMAGE = {"max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d"}


def lower(calls: list[Call], module: nn.Module, layout: Layout, shape: Shape) -> list[Layer]:
    chain = _Chain(module, layout, shape)
    for call in calls:
        chain.add(call)
    if chain.unused:
        raise Unproven(f"{min(chain.unused)} is never used")
    return chain.layers


class _Chain:
    """The methods named after torch functions take those functions' arguments."""

    def __init__(self, module: nn.Module, layout: Layout, shape: Shape) -> None:
        self.layers: list[Layer] = []
        self.unused = set(layout.parameters.names)
        self._module, self._packing = module, layout.parameters
        self._shape, self._channels_last = shape, False

    def add(self, call: Call) -> None:
        if call.name in RESHAPES:
            if call.shape != self._shape:
                self._arrange(channels_last=False)
        elif not self._absorb(call):
            self.layers.append(self._torch_function(call))
        self._shape = call.shape

    def _absorb(self, call: Call) -> bool:
        handler = getattr(self, f"_on_{call.name.rstrip('_')}", None)
        try:
            inspect.signature(handler).bind(call.shape, *call.arguments, **call.options)  # type: ignore[arg-type]
        except TypeError:
            return False
        return bool(handler and handler(call.shape, *call.arguments, **call.options))

    def _on_linear(self, shape: Shape, weight: Stored, bias: Stored | None = None) -> bool:
        if len(shape) > 1:
            raise Unproven("a linear layer is applied along an inner axis")
        self.layers.append(Dense(shape, self._shape, *self._claim(weight, bias, shape[0]), relu=False))
        return True

    def _on_conv2d(
        self, shape: Shape, weight: Stored, bias: Stored | None = None,
        stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1,
    ) -> bool:  # fmt: skip
        if groups != 1 or len(shape) != 3:
            raise Unproven("a grouped convolution has no kernel")
        place = self._claim(weight, bias, shape[0])
        size, dilation = _pair(self._module.get_parameter(weight.name).shape[2:]), _pair(dilation)
        if isinstance(padding, str):
            both_sides = [(padding == "same") * step * (side - 1) for side, step in zip(size, dilation, strict=True)]
            if any(total % 2 for total in both_sides):
                raise Unproven("a convolution is padded unevenly")
            padding = [total // 2 for total in both_sides]
        self._arrange(channels_last=True)
        self.layers.append(
            Convolution(shape, self._shape, *place, False, size, _pair(stride), _pair(padding), dilation)
        )
        return True

    def _on_relu(self, shape: Shape, inplace: bool = False) -> bool:
        # ReLU commutes with reordering and dropout, so it can join the weighted layer before them.
        for i, layer in reversed(list(enumerate(self.layers))):
            if isinstance(layer, Weighted):
                self.layers[i] = replace(layer, relu=True)
                return True
            if not isinstance(layer, Reorder | Dropout):
                break
        return False

    def _on_max_pool2d(
        self, shape: Shape, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1,
        ceil_mode: bool = False, return_indices: bool = False,
    ) -> bool:  # fmt: skip
        # Pooling commutes with dropping whole channels too.
        skipped = bool(self.layers) and isinstance(self.layers[-1], Dropout) and self.layers[-1].whole_channels
        last = self.layers[-1 - skipped] if len(self.layers) > skipped else None
        plain = _pair(padding) == (0, 0) and _pair(dilation) == (1, 1) and not ceil_mode
        if not (plain and isinstance(last, Convolution) and last.shape == self._shape and last.window == (1, 1)):
            return False
        if last.window_stride != (1, 1):
            return False
        window, step = _pair(kernel_size), _pair(stride or kernel_size)
        self.layers[-1 - skipped] = replace(last, shape=shape, window=window, window_stride=step)
        self.layers[-1] = replace(self.layers[-1], shape=shape)
        return True

    def _on_dropout(self, shape: Shape, p: float, training: bool, inplace: bool = False) -> bool:
        return self._drop(shape, p * training, whole_channels=False)

    def _on_dropout2d(self, shape: Shape, p: float, training: bool, inplace: bool = False) -> bool:
        return len(shape) == 3 and self._drop(shape, p * training, whole_channels=True)

    def _drop(self, shape: Shape, share: float, whole_channels: bool) -> bool:
        if share and whole_channels:
            self._arrange(channels_last=True)
        if share:
            self.layers.append(Dropout(shape, share, whole_channels, position=len(self.layers)))
        return share < 1

    def _torch_function(self, call: Call) -> Layer:
        name = call.name.rstrip("_")
        across_scores = name in {"softmax", "log_softmax"} and (*call.arguments, call.options.get("dim"))[0] in {1, -1}
        if not (name in _PER_EXAMPLE or across_scores or (name in _PER_IMAGE and len(self._shape) == 3)):
            raise Unproven(f"{name} has no kernel")
        if len(call.shape) != len(self._shape):
            raise Unproven(f"{name} adds an axis")
        arguments = [self._constant(value) for value in call.arguments]
        options = {key: self._constant(value) for key, value in call.options.items()}
        in_place = name != call.name or options.get("inplace") or any(value is True for value in arguments)

        def function(x: Tensor) -> Tensor:
            return call.function(x.clone() if in_place else x, *arguments, **options)

        return TorchFunction(call.shape, self._shape, function, self._channels_last)

    def _constant(self, value: Any) -> Any:
        if not isinstance(value, Stored):
            return value
        if value.name in dict(self._module.named_parameters()):
            raise Unproven(f"{value.name} is used outside a linear or convolution layer")
        return self._module.get_buffer(value.name)

    def _claim(self, weight: Stored, bias: Stored | None, outputs: int) -> tuple[int, int]:
        """Where a layer's weights start, and how many biases follow them."""
        for stored in filter(None, (weight, bias)):
            if stored.name not in self.unused:
                raise Unproven(f"{stored.name} is {'tied' if stored.name in self._packing.offsets else 'frozen'}")
            self.unused.remove(stored.name)
        names = self._packing.names
        if bias and names.index(bias.name) != names.index(weight.name) + 1:
            raise Unproven(f"{bias.name} does not follow {weight.name}")
        if bias and self._module.get_parameter(bias.name).shape != (outputs,):
            raise Unproven(f"{bias.name} is broadcast")
        return self._packing.offsets[weight.name], outputs if bias else 0

    def _arrange(self, channels_last: bool) -> None:
        if channels_last != self._channels_last and 1 < self._shape[0] < math.prod(self._shape):
            self.layers.append(Reorder(self._shape, to_last=channels_last))
        self._channels_last = channels_last


def _pair(value: Any) -> Pair:
    values = (value,) if isinstance(value, int) else tuple(value)
    return values[0], values[-1]
