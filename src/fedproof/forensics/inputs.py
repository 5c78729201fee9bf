"""Telling that a client's inputs differ, from the weighted mean of them that its first layer's update holds."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedproof.core.records import Evidence

from .peers import quantiles

# A difference must exceed an absolute floor, and a multiple of the median client's.
_OFFSET, _GAIN, _DISTANCE = (0.015, 6), (np.log(1.4), 7), (1.0, 3.5)
_FAR_OFFSET, _FAR_DISTANCE = 0.7, 16  # beyond which the server's idea of a class no longer applies


@dataclass(frozen=True)
class Difference:
    reason: str
    far: bool


def compare(sums: Tensor, trusted: Tensor) -> dict[str, Tensor]:
    """Each client's mean input against the median client's, in directions where honest data hardly varies."""
    typical, shares = trusted.var(dim=0).mean().sqrt(), sums[:, -1]
    if not shares.nanmedian() * (1 + trusted.square().sum(dim=1).mean()) > 1e-3:
        return {}  # the bias gets no gradient, as before BatchNorm
    scale = (trusted.var(dim=0) + (0.03 * typical) ** 2).sqrt()
    means = sums[:, :-1] / sums[:, -1:]
    gaps, level = (means - means.nanquantile(0.5, dim=0)) / scale, typical / scale
    _, spreads, axes = torch.linalg.svd(((trusted - trusted.mean(dim=0)) / scale).nan_to_num(0), full_matrices=False)
    variances = spreads.square() / len(trusted)

    def whitened(vectors: Tensor) -> Tensor:  # times the inverse of (covariance + 0.05)
        return (vectors - (vectors @ axes.T * variances / (variances + 0.05)) @ axes) / 0.05

    precision = whitened(level) @ level
    offsets, squares = gaps @ whitened(level) / precision, (whitened(gaps) * gaps).sum(dim=1)
    return {
        "offset": offsets,
        "offset_noise": precision.rsqrt()[None],
        "offset_share": offsets.square() * precision / squares,  # of the whole gap
        "gain": (shares.nanquantile(0.5) / shares).sqrt(),
        "distance": (squares / len(level)).sqrt(),
    }


def differences(evidence: Evidence) -> dict[int, Difference]:
    if "offset" not in evidence:
        return {}
    offset, gain, distance, share = (evidence[name] for name in ("offset", "gain", "distance", "offset_share"))
    sizes = np.abs([offset, np.log(gain), distance])
    usual, (floors, multiples) = quantiles(sizes, 0.5), np.array([_OFFSET, _GAIN, _DISTANCE]).T[:, :, None]
    bars = np.maximum(floors, multiples * usual)
    bars[0] = np.clip(3 * evidence["offset_noise"], min(bars[0, 0], _FAR_OFFSET), _FAR_OFFSET)
    moved, scaled, apart = sizes > bars
    far = ((sizes[0] > _FAR_OFFSET) & (share > 0.4)) | (distance > _FAR_DISTANCE * usual[2])
    found = {}
    for i in np.flatnonzero(moved | scaled | apart).tolist():
        if moved[i] and share[i] > 0.05:
            how = f"sit {sizes[0, i]:.2g} standard deviations {'above' if offset[i] > 0 else 'below'} the others'"
        else:
            how = (
                f"are about {gain[i]:.2g} times as large as the others'"
                if scaled[i]
                else "vary in ways that the others' do not"
            )
        check = ", too far off for a close check of its labels" if far[i] else "; its labels look right"
        found[i] = Difference(f"its inputs {how}{check}", bool(far[i]))
    return found
