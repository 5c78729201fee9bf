"""The loss that a spec chooses."""

from abc import abstractmethod
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from fedproof.core.component import Adopted, Component
from fedproof.core.errors import InputError, describe
from fedproof.core.settings import Table
from fedproof.data.dataset import Classes, Label
from fedproof.kernels.jit import Array
from fedproof.models.base import copy_of

from .engines import Batch, Engine
from .engines.base import Slopes
from .engines.one_logit import OneLogit
from .slopes import Objective, cross_entropy_slopes, mean_cross_entropy

Weight = Annotated[float, Field(gt=0, le=1e12)]


class Loss(Component):
    kind: ClassVar[str] = "loss"
    default_name: ClassVar[str | None] = "cross-entropy"

    @abstractmethod
    def objective(self, engine: Engine, classes: Classes, counts: Array, device: torch.device) -> Objective:
        """`counts` has the clients' examples of each class."""

    @classmethod
    def adopt(cls, target: Any, keys: Table) -> Any:
        return OwnLoss.around(target, keys) if callable(target) else super().adopt(target, keys)


class CrossEntropy(Loss):
    """The mean cross-entropy over a batch, as in torch.nn.CrossEntropyLoss."""

    name: ClassVar[str] = "cross-entropy"

    class_weights: Literal["balanced"] | tuple[Weight, ...] | dict[Label, Weight] | None = None
    """A weight for each class, a table of those that are not 1, or "balanced" for the inverse of their counts."""

    def objective(self, engine: Engine, classes: Classes, counts: Array, device: torch.device) -> Objective:
        if self.class_weights is None:
            return mean_cross_entropy
        if isinstance(self.class_weights, dict):
            weights = np.ones(len(classes))
            weights[classes.numbers_of(list(self.class_weights))] = list(self.class_weights.values())
        else:
            weights = 1 / counts.clip(1) if self.class_weights == "balanced" else np.array(self.class_weights)
        if len(weights) != len(classes):
            raise InputError(f"should have a weight for each of {', '.join(classes[:20])}", "class_weights")
        return partial(_weighted_mean, weights, device)


class OwnLoss(Adopted, Loss):
    """A function or module that takes one client's scores and labels and gives its loss.

    For a model with one logit, both are vectors of floats, as torch.nn.BCEWithLogitsLoss takes them.
    """

    def objective(self, engine: Engine, classes: Classes, counts: Array, device: torch.device) -> Objective:
        if isinstance(self.target, type):
            function = self.call()
        else:
            function = (
                copy_of(self.target) if isinstance(self.target, nn.Module) else partial(self.target, **self.arguments)
            )
        function = function.to(device) if isinstance(function, nn.Module) else function

        def loss(scores: Tensor, labels: Tensor) -> Tensor:
            return (
                function(scores[:, 1], labels.float()) if isinstance(engine, OneLogit) else function(scores, labels)
            ).mean()

        def objective(batch: Batch, labels: Tensor, factor: float) -> Slopes:
            @torch.enable_grad()
            def slopes(scores: Tensor) -> Tensor:
                scores = scores.detach().requires_grad_()
                losses = [loss(scores[a:b], labels[a:b]) for a, b in pairwise(batch.starts.tolist())]
                return torch.autograd.grad(torch.stack(losses).sum(), scores)[0] * factor

            return slopes

        try:
            sample = torch.full((2, len(classes)), -1.0, device=device)
            objective(Batch.of_one(sample), torch.arange(2, device=device), 1)(sample)
        except Exception as error:
            raise InputError(
                f"{self.caption()} gives no gradient for two examples' scores and labels ({describe(error)})"
            ) from error
        return objective


def _weighted_mean(weights: Array, device: torch.device, batch: Batch, labels: Tensor, factor: float) -> Slopes:
    each = weights[labels.cpu().numpy()]
    shares = each / np.add.reduceat(each, batch.starts[:-1]).repeat(np.diff(batch.starts))
    return partial(
        cross_entropy_slopes,
        labels=labels,
        scale=torch.tensor(factor * shares[:, None], dtype=torch.float32, device=device),
    )
