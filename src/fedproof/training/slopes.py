"""Losses, as engines need them: by their slope with respect to the scores."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from .engines.base import Batch, Slopes

Objective = Callable[[Batch, Tensor, float], Slopes]  # the slopes of a factor times each model's loss on its labels


def cross_entropy_slopes(scores: Tensor, labels: Tensor, scale: Tensor | float = 1.0) -> Tensor:
    """The gradient of the rows' cross-entropies, each multiplied by `scale`. Labels are classes or distributions."""
    return scores.softmax(dim=1).sub_(_one_hot(labels, scores) if labels.ndim == 1 else labels).mul_(scale)


def margin_slopes(scores: Tensor, labels: Tensor) -> Tensor:
    """The gradient of the best wrong score minus the right one. The scores' scale does not change it."""
    rivals = scores.scatter(1, labels[:, None], -torch.inf).argmax(dim=1)
    return _one_hot(rivals, scores).sub_(_one_hot(labels, scores))


def mean_cross_entropy(batch: Batch, labels: Tensor, factor: float) -> Slopes:
    if batch.models == 1:
        return partial(cross_entropy_slopes, labels=labels, scale=factor / len(labels))
    sizes = batch.starts[1:] - batch.starts[:-1]
    scale = torch.from_numpy((factor / sizes).astype(np.float32).repeat(sizes)[:, None]).to(labels.device)
    return partial(cross_entropy_slopes, labels=labels, scale=scale)


def tempered_cross_entropy(batch: Batch, labels: Tensor, factor: float, temperature: float) -> Slopes:
    """The mean cross-entropy of the scores divided by a temperature."""
    slopes = mean_cross_entropy(batch, labels, factor / temperature)
    return lambda scores: slopes(scores / temperature)


def _one_hot(labels: Tensor, like: Tensor) -> Tensor:
    return _identity(like.shape[1], like.device).index_select(0, labels)


@cache
def _identity(classes: int, device: torch.device) -> Tensor:
    return torch.eye(classes, dtype=torch.float32, device=device)
