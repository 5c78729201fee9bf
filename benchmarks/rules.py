"""Stand-alone rules."""

import tracemalloc

import numpy as np
import torch

import fedproof as fp

from .measure import calls, header, in_turn, overall, row, times
from .peers import byzfl

SIZES = [(10, 1_000_000), (100, 140_000), (1000, 14_000)]
RULES = {
    "mean": lambda f: (fp.rules.Mean(), byzfl.Average()),
    "median": lambda f: (fp.rules.Median(f=f), byzfl.Median()),
    "trimmed-mean": lambda f: (fp.rules.TrimmedMean(f=f), byzfl.TrMean(f)),
    "meamed": lambda f: (fp.rules.Meamed(f=f), byzfl.Meamed(f)),
    "krum": lambda f: (fp.rules.Krum(f=f), byzfl.Krum(f)),
    "multi-krum": lambda f: (fp.rules.MultiKrum(f=f), byzfl.MultiKrum(f)),
    "clip": lambda f: (fp.rules.Clip(norm=2.0), byzfl.Clipping(2.0)),
}


MORE = {
    "geometric-median": lambda f: (fp.rules.GeometricMedian(f=f, iterations=3, smoothing=0.1), byzfl.GeometricMedian()),
    "centered-clipping": lambda f: (fp.rules.CenteredClipping(f=f, radius=100), lambda x: byzfl.CenteredClipping()(x)),
    "caf": lambda f: (fp.rules.CAF(f=f), byzfl.CAF(f)),
    "nnm": lambda f: (fp.rules.NNM(f=f), byzfl.NNM(f)),
    "bucketing": lambda f: (fp.rules.Bucketing(), byzfl.Bucketing(2)),
    "arc": lambda f: (fp.rules.ARC(f=f), byzfl.ARC(f)),
    "mda": lambda f: (fp.rules.MDA(f=f), byzfl.MDA(f)),
    "smea": lambda f: (fp.rules.SMEA(f=f), byzfl.SMEA(f)),
}
POSSIBLE = {
    "mda": [(10, 1_000_000), (20, 140_000)],
    "smea": [(10, 1_000_000), (15, 14_000)],
    "nnm": SIZES[:2],
}  # for ByzFL


def alone() -> None:
    """milliseconds a call, f = n / 5, against the faster of ByzFL's torch and NumPy paths"""
    _compare(RULES)


def more() -> None:
    """the same for further rules, with ByzFL's default settings"""
    _compare(MORE)
    updates = np.random.default_rng(0).standard_normal(SIZES[-1], np.float32)
    tracemalloc.start()
    fp.rules.NNM()(updates)
    print(f"At n = 1,000, nnm peaks at {tracemalloc.get_traced_memory()[1] / updates.nbytes:.1f} times its input.")
    tracemalloc.stop()


def _compare(rules: dict) -> None:
    header("Rule", "n x d", "fedproof", "ByzFL torch", "ByzFL NumPy", "Speed-up")
    ratios = []
    for name, make in rules.items():
        for n, d in POSSIBLE.get(name, SIZES):
            source = np.random.default_rng(0).standard_normal((n, d), np.float32)
            updates, (ours, theirs) = source.copy(), make(n // 5)

            def fresh(updates=updates, source=source):  # ByzFL clips in place, so a repeat would have less to do
                np.copyto(updates, source)
                return (updates,)

            measured = in_turn(
                {
                    "ours": calls(lambda x, rule=ours: rule(torch.from_numpy(x)), fresh),
                    "torch": calls(lambda x, rule=theirs: rule(torch.from_numpy(x)), fresh),
                    "numpy": calls(theirs, fresh),
                }
            )
            ratios.append(min(measured["torch"], measured["numpy"]) / measured["ours"])
            row(name, f"{n:,} x {d:,}", *measured.values(), times(ratios[-1]))
    overall(ratios, 5, 2)
