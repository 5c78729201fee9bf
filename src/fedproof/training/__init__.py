"""Local training of many clients at once, and evaluation."""

from .adversarial import Adversarial, Ramp
from .augment import Augment
from .losses import CrossEntropy, Loss
from .metrics import AUROC, Accuracy, BalancedAccuracy, Metric
from .recipe import Training
from .schedules import Constant, Cosine, Exponential, Schedule, Step

__all__ = [
    "AUROC", "Accuracy", "Adversarial", "Augment", "BalancedAccuracy", "Constant", "Cosine", "CrossEntropy",
    "Exponential", "Loss", "Metric", "Ramp", "Schedule", "Step", "Training",
]  # fmt: skip
