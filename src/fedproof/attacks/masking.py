"""Making a model look robust when it is not (Zizzo, Rawat, Sinn and Buesser, 2020)."""

from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fedproof.training import Training
from fedproof.training.evaluation import scores
from fedproof.training.slopes import tempered_cross_entropy

from .base import AttackerView, InformedAttack
from .search import longest_picked, unit

_DISTILLING = Training(optimizer="adam", lr=0.001, steps=2000)
_SHRINK = 0.9


class GradientMasking(InformedAttack):
    """Steer the model to one whose softmax saturates, so that PGD finds no gradient to follow (Zizzo et al., 2020).

    All attackers send one update, shortened until Krum would pick it.
    """

    name: ClassVar[str] = "gradient-masking"
    needs_data: ClassVar[bool] = True

    method: Literal["inflation", "distillation"] = "inflation"
    """Grow the weights while training on clean examples, or head for a defensively distilled model."""
    temperature: Annotated[float, Field(gt=1, le=1e6)] = 100.0
    """What the scores are divided by while the attackers train."""

    def craft(self, view: AttackerView) -> Tensor:
        if self.method == "distillation":
            if "student" not in view.state:
                view.state["student"] = self._distilled(view)
            heading = view.state["student"] - view.model.parameters
            longest = float(heading.norm())
        else:
            heading, longest = self._inflation(view), float(np.median(view.benign.norms))
        direction = unit(heading)
        return direction * longest_picked(view, direction, _SHRINK, longest)

    def _distilled(self, view: AttackerView) -> Tensor:
        """The weights of a student of the teacher's soft labels. Both start from the global model."""
        bench, hot = view.bench, partial(tempered_cross_entropy, temperature=self.temperature)
        teacher = bench.train(view.model, _DISTILLING, view.key.at("teacher"), objective=hot)
        soft = (scores(bench.engine, teacher, bench.examples.x) / self.temperature).softmax(dim=1)
        return bench.train(view.model, _DISTILLING, view.key.at("student"), soft, hot).parameters

    def _inflation(self, view: AttackerView) -> Tensor:
        steps = int(view.bench.recipe.steps_for(view.own.sizes).max())
        recipe, hot = (
            view.bench.recipe.but(steps=steps, epochs=None),
            partial(tempered_cross_entropy, temperature=self.temperature),
        )
        trained = view.bench.train(view.model, recipe, view.key, objective=hot)
        return torch.add(unit(trained.parameters - view.model.parameters), unit(view.model.parameters))
