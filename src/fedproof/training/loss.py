"""The loss, as engines need it: its slope with respect to the scores."""

import torch
from torch import Tensor


def cross_entropy_slopes(scores: Tensor, labels: Tensor, scale: Tensor | float = 1.0) -> Tensor:
    """The gradient of the rows' cross-entropies, each multiplied by `scale`."""
    slopes = scores.softmax(dim=1)
    minus_one = torch.full((1, 1), -1.0, dtype=slopes.dtype, device=slopes.device).expand(len(labels), 1)
    return slopes.scatter_add_(1, labels[:, None], minus_one).mul_(scale)
