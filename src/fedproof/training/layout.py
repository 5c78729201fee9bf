"""A module's state as two flat vectors."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array


@dataclass(frozen=True)
class Weights:
    """One model as vectors, or several as the rows of matrices."""

    parameters: Tensor  # the trainable ones
    buffers: Tensor  # running statistics and counters

    @property
    def is_several(self) -> bool:
        return self.parameters.ndim == 2

    @property
    def parts(self) -> tuple[Tensor, Tensor]:
        return self.parameters, self.buffers

    def repeated(self, count: int) -> "Weights":
        """A row for each of some models, unless it has them already."""
        if self.is_several:
            return self
        return Weights(self.parameters.repeat(count, 1), self.buffers.repeat(count, 1))

    def __getitem__(self, rows: int | slice | Tensor | None) -> "Weights":
        return Weights(self.parameters[rows], self.buffers[rows])

    def __add__(self, change: "Weights") -> "Weights":
        return Weights(self.parameters + change.parameters, self.buffers + change.buffers)


class Packing:
    """Where some named tensors lie in a flat vector."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.names = list(tensors)
        self.shapes = [tensor.shape for tensor in tensors.values()]
        self.sizes = [tensor.numel() for tensor in tensors.values()]
        self.offsets = dict(zip(self.names, accumulate(self.sizes, initial=0), strict=False))
        self.size = sum(self.sizes)

    def tensors_of(self, module: nn.Module) -> list[Tensor]:
        named: dict[str, Tensor] = dict(module.named_parameters()) | dict(module.named_buffers())
        return [named[name] for name in self.names]

    def views(self, flat: Tensor) -> list[Tensor]:
        """The tensors inside a vector, or inside each row of a matrix."""
        parts = flat.split_with_sizes(self.sizes, dim=-1)
        return [part.view(flat.shape[:-1] + shape) for part, shape in zip(parts, self.shapes, strict=True)]

    @torch.no_grad()
    def pack(self, tensors: list[Tensor], flat: Tensor) -> None:
        if tensors:
            torch._foreach_copy_(self.views(flat), tensors)

    @torch.no_grad()
    def unpack(self, flat: Tensor, tensors: list[Tensor]) -> None:
        if tensors:
            pairs = zip(self.views(flat), tensors, strict=True)
            torch._foreach_copy_(tensors, [view if to.is_floating_point() else view.round() for view, to in pairs])


class Layout:
    """Parameters in the order of `module.parameters()`. Frozen ones and constant tables stay in the module."""

    def __init__(self, source: nn.Module | dict[str, Tensor]) -> None:
        """In a bare state dict, statistics are known by PyTorch's names for them, and counters by their type."""
        if isinstance(source, nn.Module):
            saved = source.state_dict().keys()
            trained: dict[str, Tensor] = {
                name: value for name, value in source.named_parameters() if value.requires_grad
            }
            others = {name: value for name, value in source.named_buffers() if name in saved}
        else:
            others = {
                k: v
                for k, v in source.items()
                if k.endswith(("running_mean", "running_var")) or not v.is_floating_point() or v.isinf().any()
            }
            trained = {name: value for name, value in source.items() if name not in others}
        self.parameters, self.buffers = Packing(trained), Packing({k: v for k, v in others.items() if _runs(v)})
        pairs = zip(self.buffers.names, self.buffers.sizes, strict=True)
        self._variances = torch.tensor(
            [name.endswith("running_var") for name, size in pairs for _ in range(size)], dtype=torch.bool
        )

    def are_sound(self, changes: Updates, model: Weights) -> Array:
        """Which changes to the buffers are finite, and leave no variance below zero."""
        if not changes.n:
            return np.ones(0, bool)
        negative = (changes.matrix + model.buffers)[:, self._variances] < 0
        return np.isfinite(changes.norms) & ~negative.any(dim=1).cpu().numpy()

    def read(self, module: nn.Module) -> Weights:
        device = next(module.parameters()).device
        vectors = []
        for packing in (self.parameters, self.buffers):
            vectors.append(torch.empty(packing.size, dtype=torch.float32, device=device))
            packing.pack(packing.tensors_of(module), vectors[-1])
        return Weights(*vectors)

    def named(self, weights: Weights) -> dict[str, Tensor]:
        """Views of the tensors inside one model."""
        pairs = zip((self.parameters, self.buffers), weights.parts, strict=True)
        return {
            name: view for packing, flat in pairs for name, view in zip(packing.names, packing.views(flat), strict=True)
        }

    def write(self, weights: Weights, module: nn.Module) -> None:
        self.parameters.unpack(weights.parameters, self.parameters.tensors_of(module))
        self.buffers.unpack(weights.buffers, self.buffers.tensors_of(module))


def _runs(buffer: Tensor) -> bool:
    """Could this be a running statistic or a counter? A mask of infinities or a table of indices is not."""
    return bool(buffer.isfinite().all()) if buffer.is_floating_point() else buffer.ndim == 0
