"""The general path: the module itself and autograd, one model at a time on each core."""

import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import torch
from torch import Tensor, nn

from fedproof.kernels import threads
from fedproof.kernels.devices import has_kernels
from fedproof.models.base import copy_of

from ..layout import Layout, Weights
from .base import Batch, Engine, Piece, Slopes
from .habits import Habits, to_channels_last


class Replica:
    """A copy of the module for one thread."""

    def __init__(self, module: nn.Module, layout: Layout, habits: Habits) -> None:
        self.module, self._habits, self._mode = copy_of(module), habits, (True, True)
        if habits.takes_channels_last and has_kernels(next(module.parameters()).device):
            to_channels_last(self.module)
        self.parameters = layout.parameters.tensors_of(self.module)
        self.module.train()

    def set_mode(self, training: bool, examples: int) -> None:
        """A lone example has no batch statistics, so it is normalised by the running ones."""
        mode = training, training and not (examples == 1 and self._habits.needs_two)
        if mode != self._mode:
            self._mode = mode
            self.module.train(training)
            for part in self.module.modules():
                if isinstance(part, nn.modules.batchnorm._BatchNorm) and not mode[1]:
                    part.eval()


class Loop(Engine):
    name = "loop"

    def __init__(self, module: nn.Module, habits: Habits, classes: int, reason: str) -> None:
        super().__init__(Layout(module), classes, reason)
        self._module, self._habits = module, habits
        self._idle: queue.SimpleQueue[Replica] = queue.SimpleQueue()
        on_cpu = has_kernels(next(module.parameters()).device)
        self.has_a_memory = habits.hooked or habits.remembers
        self._side_by_side = on_cpu and not self.has_a_memory
        self._slice = 128 if on_cpu else 2048

    def gradients(self, models: Weights, batch: Batch, slopes: Slopes, out: Tensor) -> None:
        with self._replica(models.parameters[0], models.buffers[0]) as replica, torch.enable_grad():
            scores = self._forward(replica, batch, training=True)
            gradients = pull_back(scores, slopes, replica.parameters)
            self.layout.parameters.pack(gradients, out[0])
            self.layout.buffers.pack(self._buffers(replica), models.buffers[0])

    def scores(self, model: Weights, x: Tensor) -> Tensor:
        with self._replica(model.parameters, model.buffers) as replica, torch.no_grad():
            return self._forward(replica, Batch.of_one(x.clone()), training=False)

    def input_gradients(self, models: Weights, batch: Batch, slopes: Slopes) -> Tensor:
        with self._replica(models.parameters[0], models.buffers[0]) as replica, torch.enable_grad():
            x = batch.x.detach().requires_grad_()
            return pull_back(self._forward(replica, replace(batch, x=x.clone()), training=False), slopes, [x])[0]

    def groups(self, models: int, batch: int, steps: int = 1) -> list[slice]:
        return [slice(model, model + 1) for model in range(models)]

    def slices(self, examples: int) -> list[slice]:
        return threads.cut(examples, -(-examples // self._slice))

    def each(self, work: Callable[[Piece], object], pieces: Sequence[Piece]) -> None:
        if self._side_by_side and len(pieces) > 1:
            return threads.spread(work, pieces)
        with threads.lent_to_torch():
            for piece in pieces:
                work(piece)

    def _forward(self, replica: Replica, batch: Batch, training: bool) -> Tensor:
        replica.set_mode(training, len(batch.x))
        # Only the forward pass draws, so backward passes still overlap.
        with batch.key(0).seeding_globals(batch.x.device) if self._habits.draws else nullcontext():
            return replica.module(batch.x)

    def _buffers(self, replica: Replica) -> list[Tensor]:
        """Looked up afresh, since a module may replace a buffer instead of changing it."""
        return self.layout.buffers.tensors_of(replica.module) if self.layout.buffers.size else []

    @contextmanager
    def _replica(self, parameters: Tensor, buffers: Tensor) -> Iterator[Replica]:
        try:
            replica = self._idle.get_nowait()
        except queue.Empty:
            replica = Replica(self._module, self.layout, self._habits)
        self.layout.parameters.unpack(parameters, replica.parameters)
        self.layout.buffers.unpack(buffers, self._buffers(replica))
        yield replica
        self._idle.put(replica)


def pull_back(scores: Tensor, slopes: Slopes, sources: list[Tensor]) -> list[Tensor]:
    # Handing autograd the slopes as `grad_outputs` would make it import SymPy, which takes a second.
    surrogate = (scores * slopes(scores.detach())).sum()
    if not surrogate.requires_grad:  # the module cuts its own graph
        return [torch.zeros_like(source) for source in sources]
    return [gradient.to_dense() for gradient in torch.autograd.grad(surrogate, sources, materialize_grads=True)]
