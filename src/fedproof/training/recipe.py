"""The settings of local training."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from fedproof.core.errors import InputError, blamed_on
from fedproof.core.settings import Count, Decay, Settings
from fedproof.kernels.jit import Array

from .adversarial import Adversarial
from .augment import Augment
from .losses import CrossEntropy, Loss
from .optimizers import Optimizer, OptimizerName
from .schedules import Constant, Schedule

Rate = Annotated[float, Field(gt=0, le=1e30)]


class Training(Settings):
    """What a client does in a round."""

    lr: Rate | None = None
    """The learning rate. Left out: 0.1 for SGD and 0.001 for Adam, but an audit picks one."""
    batch: Count = 32
    """Examples in a batch. A smaller client uses all that it has."""
    steps: Annotated[int, Field(ge=1, le=10**6)] | None = None
    """Batches a round. With neither `steps` nor `epochs` there is one, which is FedSGD."""
    epochs: Annotated[int, Field(ge=1, le=10**4)] | None = None
    """Passes over the client's data a round, in place of `steps`."""
    optimizer: OptimizerName = "sgd"
    """The clients' optimiser. "ema" is SGD whose momentum is a running mean of the gradients, as in ByzFL."""
    momentum: Decay = 0.0
    """SGD's momentum, as in torch.optim.SGD."""
    weight_decay: Annotated[float, Field(ge=0, le=1e30)] = 0.0
    """The L2 penalty that is added to the gradient."""
    proximal: Annotated[float, Field(ge=0, le=1e30)] = 0.0
    """FedProx: this times the distance from the received model is added to the gradient (Li et al., 2020)."""
    state: Literal["keep", "reset"] = "keep"
    """Whether a client's momentum or Adam state lasts until its next round."""
    loss: Annotated[Loss, BeforeValidator(Loss.resolve)] = CrossEntropy()
    """Cross-entropy, which takes `class_weights`, or your own function of the scores and labels."""
    schedule: Annotated[Schedule, BeforeValidator(Schedule.resolve)] = Constant()
    """How the rate changes over the rounds."""
    augment: Augment | None = None
    """Random shifts, flips, turns and stretches of the training images."""
    adversarial: Adversarial | None = None
    """Adversarial training: PGD examples replace a share of each batch."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.steps and self.epochs:
            raise InputError("give `steps` or `epochs`, not both")
        with blamed_on("momentum"):
            self.make_optimizer()
        return self

    @property
    def base_rate(self) -> float:
        return self.lr or (0.001 if self.optimizer == "adam" else 0.1)

    def make_optimizer(self) -> Optimizer:
        return Optimizer(self.optimizer, self.momentum)

    def steps_for(self, sizes: Array) -> Array:
        """How many steps clients of these sizes take in a round."""
        return self.epochs * -(-sizes // self.batch) if self.epochs else np.full(len(sizes), self.steps or 1)

    def batch_sizes(self, sizes: Array) -> set[int]:
        """Every size of batch that clients of these sizes meet."""
        last = sizes % self.batch if self.epochs else sizes[:0]
        return set(np.unique(np.concatenate([np.minimum(sizes, self.batch), last])).tolist()) - {0}

    def check_effect(self, sizes: Array, rounds: int) -> None:
        """Momentum and the proximal term change a step only if there was an earlier one."""
        if self.proximal and self.steps_for(sizes).max() == 1:
            raise InputError("would have no effect, since clients take one step a round; raise steps", "proximal")
        if self.momentum and self.steps_for(sizes).max() == 1 and (self.state == "reset" or rounds == 1):
            cause = 'state = "reset"' if self.state == "reset" else "rounds = 1"
            raise InputError(
                f"would have no effect, since clients take one step a round and {cause}; change one of these"
                " or remove momentum",
                "momentum",
            )
