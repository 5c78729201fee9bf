"""A module's first and last layers, whose updates can be read because the server knows what enters them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedproof.core.keys import Key
from fedproof.models.base import as_class_scores, copy_of
from fedproof.training.layout import Layout, Weights

_UNITS, _PATCHES = 16, 2000  # of the first layer: enough to see its inputs by


@dataclass(frozen=True)
class Layer:
    """Where some units of a layer lie in an update. Its last column is the bias, if there is one."""

    columns: Tensor  # (units, inputs + 1)
    biased: bool
    is_one_logit: bool = False

    def as_classes(self, rows: Tensor) -> Tensor:
        """One logit's row moves as the second class's would, and the first's would move against it."""
        return torch.cat([-rows, rows], dim=-2) if self.is_one_logit else rows

    def extended(self, inputs: Tensor) -> Tensor:
        return functional.pad(inputs, (0, int(self.biased)), value=1).double().cpu()


class Ends:
    def __init__(self, module: nn.Module, layout: Layout, x: Tensor, classes: int) -> None:
        self._module, self._layout, self._x = copy_of(module).eval(), layout, x
        self._calls: list[tuple[str, nn.Module, Tensor]] = []
        for name, part in self._module.named_modules():
            if isinstance(part, nn.Linear | nn.Conv2d):
                part.register_forward_pre_hook(
                    lambda part, given, name=name: self._calls.append((name, part, given[0]))
                )
        self._run()
        calls, names = list(self._calls), [name for name, _, _ in self._calls]
        self.first = self.last = self.inputs = None
        if calls and isinstance(calls[-1][1], nn.Linear) and calls[-1][2].shape[:-1] == x.shape[:1]:
            name, part, _ = calls[-1]
            lone = bool(part.out_features == 1 and classes == 2)
            last = self._locate(name, part, classes) if lone or part.out_features == classes else None
            self.last = replace(last, is_one_logit=lone) if last else None
        if calls and calls[0][1].bias is not None and getattr(calls[0][1], "groups", 1) == 1:
            name, part, entering = calls[0]
            self.first = self._locate(name, part, _UNITS) if names.count(name) == 1 else None
            self.inputs = _rows_entering(part, entering).double().cpu()

    def features(self, model: Weights) -> tuple[Tensor, Tensor]:
        """What enters the last layer for each trusted example, and the scores that come out."""
        self._layout.write(model, self._module)
        scores = self._run()
        return self._calls[-1][2], scores

    def _run(self) -> Tensor:
        self._calls.clear()
        with torch.no_grad(), Key(0).seeding_globals(self._x.device):
            return as_class_scores(self._module(self._x.clone()))

    def _locate(self, name: str, part: nn.Module, units: int) -> Layer | None:
        offsets, prefix = self._layout.parameters.offsets, f"{name}." if name else ""
        if f"{prefix}weight" not in offsets:
            return None
        weight = self._module.get_parameter(f"{prefix}weight")
        chosen = torch.linspace(0, len(weight) - 1, min(units, len(weight))).round().long()[:, None]
        columns = [offsets[f"{prefix}weight"] + chosen * weight[0].numel() + torch.arange(weight[0].numel())]
        columns += [offsets[f"{prefix}bias"] + chosen] if f"{prefix}bias" in offsets else []
        return Layer(torch.cat(columns, dim=1).to(weight.device), biased=len(columns) == 2)


def _rows_entering(layer: nn.Module, entering: Tensor) -> Tensor:
    if isinstance(layer, nn.Conv2d):
        entering = functional.unfold(entering, layer.kernel_size, layer.dilation, stride=layer.stride).mT
    rows = entering.flatten(0, -2)
    return rows[:: len(rows) // _PATCHES | 1]
