"""Local training of many clients at once, and evaluation."""

from .adversarial import Adversarial, Ramp
from .augment import Augment
from .recipe import Training
from .schedules import Constant, Cosine, Exponential, Schedule, Step

__all__ = ["Adversarial", "Augment", "Constant", "Cosine", "Exponential", "Ramp", "Schedule", "Step", "Training"]
