"""Local training of many clients at once, and evaluation."""

from .recipe import Training
from .schedules import Constant, Cosine, Exponential, Schedule, Step

__all__ = ["Constant", "Cosine", "Exponential", "Schedule", "Step", "Training"]
