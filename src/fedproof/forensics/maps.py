"""Maps that bring a party's inputs in line with the others'. They need no label, so they work on new rows too.

Each is fitted from statistics by class. Its target is what the reference parties would look like with this
party's mix of classes, so label skew is left as it is.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from fedproof.core.component import Component
from fedproof.core.errors import InputError, NotApplicable
from fedproof.data import Examples
from fedproof.data.clients import ClientList
from fedproof.kernels.jit import Array

from .moments import Moments, by_class, floor_of

Map = dict[str, Array]  # `scale`, `matrix` or `knots`, and what goes with it

_MAX_CORAL, _LEVELS = 2048, np.linspace(0.025, 0.975, 20)


class Alignment(Component):
    kind: ClassVar[str] = "alignment"

    clients: ClientList
    """The clients whose inputs are mapped, each by a map of its own."""
    reference: ClientList | None = None
    """The clients to align them with. Left out: all that are not aligned."""

    def fit(self, party: Examples, reference: Sequence[Examples], classes: int) -> Map:
        own, theirs = Moments.of(party, classes), Moments.pooled([Moments.of(other, classes) for other in reference])
        if not (counts := own.counts * (theirs.counts > 0)).any():
            raise NotApplicable("a client has no class in common with the reference")
        return self.between(_Side([party], own, counts), _Side(reference, theirs, counts))

    @abstractmethod
    def between(self, own: "_Side", theirs: "_Side") -> Map: ...


class _Side:
    """The statistics of some parties, with their classes mixed in given proportions."""

    def __init__(self, parties: Sequence[Examples], moments: Moments, counts: Array) -> None:
        self._parties, self._moments, self._shares = parties, moments, counts / counts.sum()
        self.size, (self.mean, self.variance) = int(counts.sum()), moments.mixed(counts)

    def covariance(self) -> Array:
        return sum(weight * (rows - self.mean).T @ (rows - self.mean) for rows, weight in self._groups())  # type: ignore[return-value]

    def quantiles(self) -> Array:
        """Merged from each party's quantiles of each class."""
        fine = (np.arange(40) + 0.5) / 40
        values = np.concatenate([np.quantile(rows, fine, axis=0) for rows, _ in self._groups()])
        weights = np.repeat([weight * len(rows) for rows, weight in self._groups()], len(fine))
        return np.quantile(values, _LEVELS, axis=0, weights=weights, method="inverted_cdf")

    def _groups(self) -> list[tuple[Array, float]]:
        """Each party's rows of each class, and the weight of one such row."""
        weights = self._shares / np.maximum(self._moments.counts, 1)
        groups = [zip(by_class(party, len(weights)), weights, strict=True) for party in self._parties]
        return [(rows, weight) for party in groups for rows, weight in party if len(rows) and weight]


class LocationScale(Alignment):
    """Undo an offset and a gain in each feature. A small party's estimates are shrunk together, as in ComBat."""

    name: ClassVar[str] = "location-scale"

    def between(self, own: _Side, theirs: _Side) -> Map:
        floor, m = floor_of(theirs.variance), own.size
        spread = np.sqrt(theirs.variance + floor)
        offsets, gains = (own.mean - theirs.mean) / spread, (own.variance + floor) / spread**2
        shape = 2 + gains.mean() ** 2 / (gains.var() + 1e-12)  # of the inverse gamma prior on the squared gains
        offset, gain, trust = offsets, gains, m * offsets.var()
        for _ in range(30):
            offset = (trust * offsets + gain * offsets.mean()) / (trust + gain)
            gain = (gains.mean() * (shape - 1) + m / 2 * (gains + (offsets - offset) ** 2)) / (m / 2 + shape - 1)
        return {"centre": theirs.mean + offset * spread, "scale": gain**-0.5, "target": theirs.mean}


class CORAL(Alignment):
    """Undo a difference in covariance as well (Sun, Feng and Saenko, 2016)."""

    name: ClassVar[str] = "coral"

    def between(self, own: _Side, theirs: _Side) -> Map:
        if (features := len(own.mean)) > _MAX_CORAL:
            raise NotApplicable(f"coral takes at most {_MAX_CORAL:,} features, not {features:,}")
        shrinkage = max(0.01, features / (features + own.size))  # towards the diagonal, so a gain is undone exactly

        def power(side: _Side, exponent: float) -> Array:
            spread = np.sqrt(side.variance + floor_of(theirs.variance))
            correlation = side.covariance() / np.outer(spread, spread)
            values, vectors = np.linalg.eigh((1 - shrinkage) * correlation + shrinkage * np.eye(features))
            root = vectors * values**exponent @ vectors.T
            return root * spread if exponent > 0 else root / spread[:, None]

        return {"centre": own.mean, "matrix": power(own, -0.5) @ power(theirs, 0.5), "target": theirs.mean}


class Quantile(Alignment):
    """Undo any increasing distortion of each feature, by matching quantiles."""

    name: ClassVar[str] = "quantile"

    def between(self, own: _Side, theirs: _Side) -> Map:
        knots, images, floor = own.quantiles(), theirs.quantiles(), floor_of(theirs.variance)
        tied = knots[:, None] == knots[None, :]  # a value that fills several quantiles goes to the mean of theirs
        slope = np.sqrt((theirs.variance + floor) / (own.variance + floor))
        return {"knots": knots, "images": (tied * images).sum(axis=1) / tied.sum(axis=1), "slope": slope}


def mapped(fitted: Map, x: Tensor) -> Tensor:
    rows = x.flatten(1).double().numpy()
    if rows.shape[1] != (width := next(iter(fitted.values())).shape[-1]):
        raise InputError(f"the map is for rows of {width} values, not {rows.shape[1]}")
    if "knots" in fitted:
        knots, images = fitted["knots"], fitted["images"]
        inside = np.stack([np.interp(*column) for column in zip(rows.T, knots.T, images.T, strict=True)], axis=1)
        result = inside + (rows - rows.clip(knots[0], knots[-1])) * fitted["slope"]
    else:
        centred = rows - fitted["centre"]
        result = fitted["target"] + (centred @ fitted["matrix"] if "matrix" in fitted else centred * fitted["scale"])
    return torch.from_numpy(result).float().reshape(x.shape)
