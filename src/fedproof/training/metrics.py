"""Scores to rank models by. Each is a fraction, and more is better."""

import inspect
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch

from fedproof.core.component import Adopted, Component
from fedproof.core.errors import InputError, describe
from fedproof.core.settings import Table
from fedproof.kernels.jit import Array

_IMBALANCED = 2  # times as many examples of the commonest class as of the rarest


class Metric(Component):
    kind: ClassVar[str] = "metric"

    @abstractmethod
    def of(self, scores: Array, labels: Array) -> float | None:
        """None where these examples do not define it. An example whose scores are not finite counts as wrong."""

    @property
    def title(self) -> str:
        return self.bare_caption().replace("-", " ")

    def guessing(self, totals: Array) -> float:
        """What always naming the commonest class scores, with this many examples of each."""
        labels = np.arange(len(totals)).repeat(totals)
        return self.of(np.eye(len(totals), dtype=np.float32)[np.full(len(labels), totals.argmax())], labels) or 0

    @classmethod
    def suiting(cls, counts: Array) -> "Metric":
        """For a task with this many examples of each class."""
        if counts.max() <= _IMBALANCED * counts[counts > 0].min():
            return Accuracy()
        return AUROC() if len(counts) == 2 else BalancedAccuracy()

    @classmethod
    def adopt(cls, target: Any, keys: Table) -> Any:
        return OwnMetric.around(target, keys) if callable(target) else super().adopt(target, keys)


class Accuracy(Metric):
    """The share of examples that get the right class."""

    name: ClassVar[str] = "accuracy"

    def of(self, scores: Array, labels: Array) -> float | None:
        return float(_right(scores, labels).mean())


class BalancedAccuracy(Metric):
    """The mean of the classes' accuracies."""

    name: ClassVar[str] = "balanced-accuracy"

    def of(self, scores: Array, labels: Array) -> float | None:
        right, totals = np.bincount(labels, _right(scores, labels)), np.bincount(labels)
        return float((right[totals > 0] / totals[totals > 0]).mean())


class AUROC(Metric):
    """For two classes: the chance that an example of the second scores above one of the first."""

    name: ClassVar[str] = "auroc"

    @property
    def title(self) -> str:
        return "AUROC"

    def of(self, scores: Array, labels: Array) -> float | None:
        if scores.shape[1] != 2:
            raise InputError(f"auroc needs two classes, not {scores.shape[1]}; use balanced-accuracy")
        with np.errstate(invalid="ignore"):
            margins = scores[:, 1].astype(np.float64) - scores[:, 0]
        margins = np.where(np.isfinite(margins), margins, np.where(labels, -np.inf, np.inf))
        first, second = np.sort(margins[labels == 0]), margins[labels == 1]
        if not (len(first) and len(second)):
            return None
        return float((first.searchsorted(second, "left") + first.searchsorted(second, "right")).mean() / 2 / len(first))


class OwnMetric(Adopted, Metric):
    """A function of the tensors (scores, labels). One with scikit-learn's y_true, y_pred or y_score gets those."""

    def of(self, scores: Array, labels: Array) -> float | None:
        if not np.isfinite(scores).all():
            return 0.0
        if "y_true" in inspect.signature(self.target).parameters:
            chances = torch.tensor(scores).softmax(dim=1).numpy()
            value = self.call(
                y_true=labels, y_pred=scores.argmax(axis=1), y_score=chances[:, 1] if chances.shape[1] == 2 else chances
            )
        else:
            value = self.call(torch.tensor(scores), torch.tensor(labels))
        try:
            number = float(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{self.caption()} should return one number ({describe(error)})") from error
        if abs(number) > 1:
            raise InputError(f"{self.caption()} gave {number:g}; a metric is at most 1, and more is better")
        return None if np.isnan(number) else number


def _right(scores: Array, labels: Array) -> Array:
    return (scores.argmax(axis=1) == labels) & np.isfinite(scores.max(axis=1))
