"""`python -m benchmarks.search` looks for the best pipeline that needs no trusted data, on validation data alone.

All combinations meet a small federation, and the best few then meet the leaderboard's, on a seed that it does not
use. A pipeline is dropped as soon as one attack leaves it behind those few, so its figure is then an upper bound.
"""

from itertools import product

import fedproof as fp

from .measure import header, row

TRAINING = {"lr": 0.5, "optimizer": "ema", "momentum": 0.9}
SPEC = {"data": "mnist", "rounds": 100, "seed": 100, "training": TRAINING, "evaluation": {"every": 100}}
CLIPPING, MIXING = [[], ["arc"], ["clip"]], [[], ["nnm"], ["bucketing"]]
RULES = ["caf", "dnc", "signguard", "trimmed-mean", "meamed", "geometric-median", "centered-clipping", "multi-krum"]
ATTACKS = [{"name": "tailored", "direction": way} for way in ("forget", "sparse", "hidden", "up", "mean")]
FINALISTS = 3


def worst(pipeline: str, hidden: int, clients: int, bias: float, floor: float = 0) -> float:
    *first, last = pipeline.split("+")
    spec = SPEC | {"model": {"hidden": hidden}, "rule": [*first, {"name": last, "f": clients // 5}]}
    spec["partition"], lowest = {"name": "label-groups", "clients": clients, "bias": bias}, 1.0
    for attack in ATTACKS:
        if (lowest := min(lowest, fp.run(spec | {"attacks": attack}).validation_accuracy)) < floor:
            break
    return lowest


if __name__ == "__main__":
    found, best = {}, []
    header("Pipeline", "Small")
    for rule, clipping, mixing in product(RULES, CLIPPING, MIXING):
        pipeline = "+".join([*clipping, *mixing, rule])
        found[pipeline] = worst(pipeline, 32, 50, 0.5, found[best[-1]] if len(best) == FINALISTS else 0)
        best = sorted(found, key=found.get, reverse=True)[:FINALISTS]
        row(pipeline, 100 * found[pipeline])
    header("Pipeline", "Small", "IID", "Bias 0.5")
    for pipeline in best:
        row(pipeline, 100 * found[pipeline], *(100 * worst(pipeline, 100, 100, bias) for bias in (0.1, 0.5)))
