"""The aggregate statistics that a party shares to be harmonized, and who diverges by them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedproof.data import Examples
from fedproof.kernels.jit import Array

_LEAST_OFFSET, _LEAST_GAIN = 0.5, 1.3  # smaller differences are not worth a map, however certain
_FALSE_ALARMS = 0.001  # in a whole federation
_FEWEST = 5  # examples of a class, for a party's statistics of it to enter the reference


@dataclass(frozen=True)
class Moments:
    """Of each feature within each class."""

    counts: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, examples: Examples, classes: int) -> "Moments":
        groups = by_class(examples, classes)
        means, variances = (
            np.array([how(rows, axis=0) if len(rows) else 0 * rows.sum(axis=0) for rows in groups])
            for how in (np.mean, np.var)
        )
        return cls(np.array([len(rows) for rows in groups]), means, variances)

    @classmethod
    def pooled(cls, parties: Sequence["Moments"]) -> "Moments":
        counts = sum(party.counts for party in parties)
        shares = [(party.counts / np.maximum(counts, 1))[:, None] for party in parties]
        means = sum(share * party.means for share, party in zip(shares, parties, strict=True))
        spreads = [party.variances + (party.means - means) ** 2 for party in parties]
        return cls(np.asarray(counts), np.asarray(means), np.sum(np.multiply(shares, spreads), axis=0))

    def mixed(self, counts: Array) -> tuple[Array, Array]:
        """Each feature's mean and variance, were the classes mixed in these proportions."""
        shares = counts / counts.sum()
        mean = shares @ self.means
        return mean, shares @ (self.variances + (self.means - mean) ** 2)


@dataclass(frozen=True)
class Divergence:
    """A party against the reference, class by class, so that label skew is no difference."""

    offsets: Array  # for each feature, in the reference's standard deviations
    beyond_chance: Array  # for each feature
    gain: float  # the typical ratio of standard deviations; 1 unless beyond chance
    checked: bool = True

    @property
    def found(self) -> bool:
        return bool(self.beyond_chance.any() or self.gain != 1)


def by_class(examples: Examples, classes: int) -> list[Array]:
    x, y = examples.x.flatten(1).numpy(), examples.y.numpy()
    return [x[y == label].astype(np.float64) for label in range(classes)]


def floor_of(variances: Array) -> float:
    """Added to variances, since some features never vary."""
    return 0.01 * float(variances.mean()) + 1e-12


def divergences(parties: Sequence[Moments], losses: Sequence[float | None]) -> list[Divergence]:
    """Each party against the median one. A held-out loss of twice the usual lowers the bar for chance."""
    reference, noise = _median(parties)
    usual = np.median([loss for loss in losses if loss is not None] or [np.inf])
    found = []
    for party, loss in zip(parties, losses, strict=True):
        counts = party.counts * (reference.counts > 0)
        if counts.sum() < _FEWEST:
            found.append(Divergence(0 * noise[0], noise[0] < 0, 1.0, checked=False))
            continue
        (mean, variance), (expected, spread), shares = (
            party.mixed(counts),
            reference.mixed(counts),
            counts / counts.sum(),
        )
        floor, tests = floor_of(spread), len(mean) * len(parties)
        bar = math.sqrt(2 * math.log(tests / _FALSE_ALARMS / (10 if (loss or 0) > 2 * usual else 1)))
        within = shares @ np.maximum(party.variances, reference.variances) + floor
        error = np.sqrt(within / counts.sum() + shares**2 @ noise)
        offsets = (mean - expected) / np.sqrt(spread + floor)
        log_gain = float(np.median(np.log((variance + floor) / (spread + floor))[spread >= np.median(spread)])) / 2
        differs = abs(log_gain) > max(math.log(_LEAST_GAIN), bar / math.sqrt(2 * counts.sum()))
        beyond = (np.abs(mean - expected) > bar * error) & (np.abs(offsets) > _LEAST_OFFSET)
        found.append(Divergence(offsets, beyond, math.exp(log_gain) if differs else 1.0))
    return found


def _median(parties: Sequence[Moments]) -> tuple[Moments, Array]:
    """The median party, class by class, and the sampling variance of its means."""
    counts, means, variances = (
        np.array(values) for values in zip(*(vars(party).values() for party in parties), strict=True)
    )
    typical, noise = np.zeros((2, *means.shape[1:])), np.zeros(means.shape[1:])
    enough = counts >= _FEWEST
    enough &= enough.sum(axis=0) >= np.clip(enough.sum(axis=0).max(), 2, 3)  # of two, the odd one can't be told
    for label in np.flatnonzero(enough.any(axis=0)):
        holders = enough[:, label]
        typical[:, label] = np.median(means[holders, label], axis=0), np.median(variances[holders, label], axis=0)
        noise[label] = 2 * typical[1, label] * np.mean(1 / counts[holders, label]) / holders.sum()
    return Moments((counts * enough).sum(axis=0), *typical), noise
