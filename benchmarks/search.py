"""`python -m benchmarks.search` looks for the best pipeline that needs no trusted data, on validation data alone.

A pipeline is dropped as soon as one attack leaves it clearly behind the best so far, so its figure is then an upper
bound. The setting is a small one, with a seed that the leaderboard does not use.
"""

from itertools import product

import fedproof as fp

from .measure import header, row

SPEC = {
    "data": "mnist", "model": {"name": "mlp", "hidden": [32]}, "rounds": 100, "seed": 100, "training": {"lr": 0.5},
    "partition": {"name": "label-groups", "clients": 50, "bias": 0.5}, "evaluation": {"every": 100},
}  # fmt: skip
CLIPPING, MIXING = [[], ["arc"], ["clip"]], [[], ["nnm"], ["bucketing"]]
RULES = ["caf", "dnc", "trimmed-mean", "meamed", "geometric-median", "centered-clipping", "multi-krum", "signguard"]
ATTACKS = [{"name": "tailored", "direction": way} for way in ("forget", "up", "mean", "signs", "main")]
ATTACKS += [{"name": name} for name in ("fang-krum", "label-flip", "mpaf")]
BEHIND = 0.05


def worst(stages: list[str], floor: float) -> tuple[float, int]:
    rule, found = [*stages[:-1], {"name": stages[-1], "f": 10}], []
    for attack in ATTACKS:
        found.append(fp.run(SPEC | {"rule": rule, "attacks": attack | {"clients": 10}}).validation_accuracy)
        if found[-1] < floor:
            break
    return min(found), len(found)


if __name__ == "__main__":
    header("Pipeline", "Worst", "Attacks tried")
    best = 0.0
    for rule, clipping, mixing in product(RULES, CLIPPING, MIXING):
        accuracy, tried = worst([*clipping, *mixing, rule], best - BEHIND)
        best = max(best, accuracy)
        row("+".join([*clipping, *mixing, rule]), 100 * accuracy, tried)
