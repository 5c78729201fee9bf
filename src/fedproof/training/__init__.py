"""Local training of many clients at once, and evaluation."""

from .augment import Augment
from .recipe import Training
from .schedules import Constant, Cosine, Exponential, Schedule, Step

__all__ = ["Augment", "Constant", "Cosine", "Exponential", "Schedule", "Step", "Training"]
