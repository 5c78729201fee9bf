"""Training on adversarial examples (Zizzo, Rawat, Sinn and Buesser, 2020)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator, Field, field_validator
from torch import Tensor

from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.core.settings import Rounds, Settings
from fedproof.data.dataset import Domain
from fedproof.kernels.jit import Array

from .engines import Batch, Engine
from .layout import Weights
from .pgd import Threat
from .slopes import cross_entropy_slopes

Level = Annotated[float, Field(ge=0, le=1e15)]


class Ramp(Settings):
    """A value that changes over the rounds: it stays at `start`, then moves in a straight line to `end`."""

    start: Level = 0.0
    """The first value."""
    end: Level
    """The last value."""
    after: Rounds = 0
    """Rounds at `start`."""
    over: Rounds = 0
    """Rounds that the move takes. With 0 it is a jump."""

    def at(self, number: int) -> float:
        """The value in this round, counted from 1."""
        return self.start + (self.end - self.start) * min(max((number - self.after) / max(self.over, 1), 0), 1)


def _ramp(value: Any) -> Any:
    return Ramp(**value) if isinstance(value, Mapping) else value


Scheduled = Annotated[Level | Ramp, BeforeValidator(_ramp)]


class Adversarial(Settings):
    """PGD examples, made against the client's own model, replace a share of each batch."""

    epsilon: Scheduled
    """The largest change to an input, in the data's own units. A number, or a ramp."""
    steps: Annotated[int, Field(ge=1, le=10**4)] = 7
    """Steps of PGD from a random start, each of 2.5 epsilon / steps."""
    ratio: Scheduled = 0.5
    """The share of a batch that is replaced. A number, or a ramp."""

    @field_validator("ratio")
    @classmethod
    def _is_a_share(cls, ratio: float | Ramp) -> float | Ramp:
        if (highest := max(ratio.start, ratio.end) if isinstance(ratio, Ramp) else ratio) > 1:
            raise InputError(f"should be a share of the batch, from 0 to 1, not {highest:g}")
        return ratio

    @property
    def final_epsilon(self) -> float:
        return self.epsilon.end if isinstance(self.epsilon, Ramp) else self.epsilon

    def check(self, rounds: int, domain: Domain) -> None:
        Threat.of(self.final_epsilon, domain)
        if not self.final_epsilon:
            raise InputError("should end above 0", "epsilon")
        for key, value in self:
            if isinstance(value, Ramp) and value.after >= rounds and not value.start:
                raise InputError(f"would stay at 0 for all {rounds} rounds; lower `after`", key)
            if isinstance(value, Ramp) and not value.after + value.over:
                raise InputError("would never be at `start`; give `after` or `over`", key)

    def sparring(self, number: int, domain: Domain) -> "Sparring | None":
        """What clients do in this round."""
        epsilon, ratio = (
            value.at(number) if isinstance(value, Ramp) else value for value in (self.epsilon, self.ratio)
        )
        return Sparring(Threat.of(epsilon, domain), self.steps, ratio) if epsilon and ratio else None


@dataclass(frozen=True)
class Sparring:
    threat: Threat
    steps: int
    ratio: float

    def harden(self, engine: Engine, models: Weights, batch: Batch, labels: Tensor, rows: Array, key: Key) -> None:
        """Replace the front of each model's batch, which is in random order. All models are attacked at once."""
        counts = np.maximum(1, np.floor(np.diff(batch.starts) * self.ratio + 0.5)).astype(np.int64)
        starts = np.append(0, counts.cumsum())
        places = np.arange(starts[-1]) + (batch.starts - starts)[:-1].repeat(counts)
        index = torch.as_tensor(places, device=labels.device)
        box, slopes = self.threat.around(batch.x[index]), partial(cross_entropy_slopes, labels=labels[index])
        front = replace(batch, x=box.random(rows[places], key), starts=starts)
        for _ in range(self.steps):
            box.climb(front.x, engine.input_gradients(models, front, slopes), 2.5 / self.steps)
        batch.x[index] = front.x
