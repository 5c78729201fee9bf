"""AUROR (Shen, Tople and Saxena, 2016) on the last layer, as a baseline to compare verdicts with."""

import torch
from torch import Tensor

from fedproof.core.state import Stateful

ROUNDS, COLUMNS = 10, 2048
_APART = 0.02  # between the two centres of an indicative coordinate, in units of the gradient


class Auror(Stateful):
    kept = ("_sums", "_counts")

    def __init__(self, clients: int, width: int) -> None:
        self._step = -(-width // COLUMNS)
        self._sums, self._counts = torch.zeros(clients, -(-width // self._step)).double(), torch.zeros(clients).double()

    def add(self, ids: Tensor, gradients: Tensor) -> None:
        self._sums.index_add_(0, ids, gradients[:, :: self._step])
        self._counts[ids] += 1

    def shares(self) -> Tensor:
        """For each client, the share of indicative coordinates on which 2-means puts it in the smaller cluster."""
        seen, shares = self._counts > 0, torch.full_like(self._counts, torch.nan)
        if (n := int(seen.sum())) < 3:
            return shares
        ordered, order = (self._sums[seen] / self._counts[seen, None]).sort(dim=0)
        below, sums = torch.arange(1, n)[:, None], ordered.cumsum(dim=0)
        gaps = (sums[-1] - sums[:-1]) / (n - below) - sums[:-1] / below
        cut = (gaps.square() * below * (n - below)).argmax(dim=0)  # in one dimension 2-means is exact
        indicative = gaps.gather(0, cut[None])[0] > _APART
        in_lower = order.argsort(dim=0) <= cut
        in_smaller = torch.where(2 * (cut + 1) < n, in_lower, ~in_lower) & (2 * (cut + 1) != n)
        shares[seen] = in_smaller[:, indicative].double().sum(dim=1) / max(1, int(indicative.sum()))
        return shares
