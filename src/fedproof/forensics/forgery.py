"""Signs that updates did not come from training at all."""

import numpy as np

from fedproof.core.records import Evidence
from fedproof.kernels.jit import Array

from .peers import quantiles, totals

_IMBALANCE, _IMBALANCE_OVER_PEERS = 0.02, 20
_DIVERGED = 1e6  # a norm at which the model itself is lost, and honest updates overflow too


def forgeries(evidence: Evidence) -> dict[int, str]:
    """Later reasons are the plainer ones, and replace earlier ones."""
    sent, failed = totals(evidence, evidence["arrived"]).astype(int), _failures(evidence)
    found = dict.fromkeys(
        np.flatnonzero(_copies(evidence) > np.maximum(2, sent / 2)).tolist(),
        "it sends the same updates as another client",
    )
    if "imbalance" in evidence:  # Adam, or a layer after the last linear one, unbalances everybody's
        bar = np.maximum(_IMBALANCE, _IMBALANCE_OVER_PEERS * quantiles(evidence["imbalance"], 0.25))
        crafted = np.flatnonzero((evidence["imbalance"] > bar).any(axis=0)).tolist()
        found |= dict.fromkeys(crafted, "its updates look crafted: no labelled data could produce them")
    return found | {i: f"{failed[i]} of its {sent[i]} updates were not finite" for i in np.flatnonzero(failed).tolist()}


def lengths(evidence: Evidence) -> Array:
    """Each client's typical norm over the round's median, allowing for the extra steps of a large client."""
    norms, sizes = np.where(evidence["passed"], evidence["norms"], np.nan), evidence["sizes"]
    ratios = np.log(np.maximum(norms, 1e-30) / np.maximum(quantiles(norms, 0.5), 1e-30))
    means = totals(evidence, np.nan_to_num(ratios, posinf=0)) / np.maximum(totals(evidence, np.isfinite(ratios)), 1)
    return np.exp(means) / np.maximum(1, sizes / np.median(sizes))


def _failures(evidence: Evidence) -> Array:
    arrived, passed = evidence["arrived"], evidence["passed"]
    sane = (passed & (evidence["norms"] < _DIVERGED)).any(axis=1) | ~arrived.any(axis=1)
    return totals(evidence, arrived & ~passed & np.logical_and.accumulate(sane)[:, None]).astype(int)


def _copies(evidence: Evidence) -> Array:
    """How often a client's norm equals another's to the last bit."""
    norms = evidence["norms"]
    order = norms.argsort(axis=1)
    ordered, twins = np.take_along_axis(norms, order, axis=1), np.zeros(norms.shape, bool)
    equal = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] > 0) & np.isfinite(ordered[:, 1:])
    np.put_along_axis(twins, order, np.pad(equal, [(0, 0), (0, 1)]) | np.pad(equal, [(0, 0), (1, 0)]), axis=1)
    return totals(evidence, twins & (twins.mean(axis=1, keepdims=True) < 0.5))
