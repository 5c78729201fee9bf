"""The loss, as engines need it: its slope with respect to the scores."""

from functools import cache

import torch
from torch import Tensor


def cross_entropy_slopes(scores: Tensor, labels: Tensor, scale: Tensor | float = 1.0) -> Tensor:
    """The gradient of the rows' cross-entropies, each multiplied by `scale`."""
    one_hot = _identity(scores.shape[1], scores.device).index_select(0, labels)
    return scores.softmax(dim=1).sub_(one_hot).mul_(scale)


@cache
def _identity(classes: int, device: torch.device) -> Tensor:
    return torch.eye(classes, dtype=torch.float32, device=device)
