"""The GPU path: many models in one call, through torch.func.vmap."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fedproof.kernels.threads import cut

from ..layout import Weights
from .base import Batch, Slopes
from .loop import Loop, pull_back

_EXAMPLES, _WEIGHTS = 4096, 1 << 27  # at a time, to bound the device's memory


class Vectorized(Loop):
    name = "vmap"

    def gradients(self, models: Weights, batch: Batch, slopes: Slopes, out: Tensor) -> None:
        parameters = models.parameters.expand(batch.models, -1).detach().requires_grad_()
        with torch.enable_grad():
            scores = self._forward_all(Weights(parameters, models.buffers), batch, training=True)
            out.copy_(pull_back(scores, slopes, [parameters])[0])

    def input_gradients(self, models: Weights, batch: Batch, slopes: Slopes) -> Tensor:
        if batch.models == 1:
            return super().input_gradients(models, batch, slopes)
        models, x = (
            Weights(models.parameters.expand(batch.models, -1), models.buffers),
            batch.x.detach().requires_grad_(),
        )
        with torch.enable_grad():
            return pull_back(self._forward_all(models, replace(batch, x=x), training=False), slopes, [x])[0]

    def _forward_all(self, models: Weights, batch: Batch, training: bool) -> Tensor:
        sizes, device = np.diff(batch.starts), batch.x.device
        with self._replica(models.parameters[0], models.buffers[0]) as replica:

            def forward(state: dict[str, Tensor], x: Tensor) -> Tensor:
                return torch.func.functional_call(replica.module, state, (x,))

            scores = models.parameters.new_empty(len(batch.x), self.classes)
            for size in np.unique(sizes).tolist():  # padding would change batch statistics
                alike = np.flatnonzero(sizes == size)
                chosen = torch.as_tensor(alike, device=device)
                rows = torch.as_tensor(batch.starts[alike, None] + np.arange(size), device=device)
                own = models[chosen]
                statistics = [view.clone() for view in self.layout.buffers.views(own.buffers)]
                names = self.layout.parameters.names + self.layout.buffers.names
                state = dict(zip(names, self.layout.parameters.views(own.parameters) + statistics, strict=True))
                replica.set_mode(training, size)
                with batch.key(int(alike[0])).seeding_globals(device):
                    scores[rows] = torch.func.vmap(forward, randomness="different")(state, batch.x[rows]).view(
                        *rows.shape, -1
                    )
                self.layout.buffers.pack([state[name] for name in self.layout.buffers.names], own.buffers)
                models.buffers[chosen] = own.buffers
            return scores

    def groups(self, models: int, batch: int, steps: int = 1) -> list[slice]:
        at_once = max(1, min(_EXAMPLES // batch, _WEIGHTS // self.layout.parameters.size))
        return cut(models, -(-models // at_once))
