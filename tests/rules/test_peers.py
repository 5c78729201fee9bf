"""Where ByzFL or Flower has the same definition, the numbers agree. docs/rules.md lists the other cases."""

import sys
import types

import numpy as np
import pytest
from conftest import absent
from fake_grid import Nodes, answer
from flwr.app import Array, ArrayRecord
from flwr.serverapp import strategy as flower

import fedproof as fp
from fedproof import rules

F, X = 2, np.random.default_rng(0).standard_normal((11, 40)) * np.linspace(0.5, 3, 11)[:, None] + 1


@pytest.fixture(scope="module")
def byzfl():
    # Only its benchmark runner needs torchvision.
    sys.modules["byzfl.benchmark"] = sys.modules["byzfl.benchmark.benchmark"] = types.ModuleType("byzfl.benchmark")
    sys.modules["byzfl.benchmark"].run_benchmark = None
    try:
        import byzfl
    except ImportError:
        absent("ByzFL is not installed; `make lint` does that")
    return byzfl


@pytest.mark.parametrize(
    ("ours", "name", "arguments"),
    [
        (rules.Mean(), "Average", []),
        (rules.Median(), "Median", []),
        (rules.TrimmedMean(f=F), "TrMean", [F]),
        (rules.Meamed(f=F), "Meamed", [F]),
        (rules.Krum(f=F), "Krum", [F + 1]),
        (rules.GeometricMedian(iterations=3, smoothing=0.1), "GeometricMedian", []),
        (rules.CenteredClipping(radius=5, iterations=2), "CenteredClipping", [None, 2, 5.0]),
        (rules.MDA(f=F), "MDA", [F]),
        (rules.NNM(f=F), "NNM", [F]),
        (rules.ARC(f=F), "ARC", [F]),
        (rules.Clip(norm=9), "Clipping", [9.0]),
    ],
)
def test_byzfl_agrees(byzfl, ours, name, arguments):
    np.testing.assert_allclose(ours(X), getattr(byzfl, name)(*arguments)(X.copy()), atol=1e-10)


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("mean", flower.FedAvg()),
        ("median", flower.FedMedian()),
        ("trimmed-mean", flower.FedTrimmedAvg(beta=0.2)),
        ("krum", flower.Krum(num_malicious_nodes=F)),
        ("multi-krum", flower.MultiKrum(num_malicious_nodes=F, num_nodes_to_select=11 - F)),
        ("bulyan", flower.Bulyan(num_malicious_nodes=F)),
    ],
)
def test_flower_agrees(name, theirs):
    nodes, theirs.fraction_evaluate = [lambda message, row=row: [answer(message, {"w": Array(row)})] for row in X], 0
    found = theirs.start(Nodes(nodes), ArrayRecord({"w": Array(0 * X[0])}), 1).arrays["w"].numpy()
    np.testing.assert_allclose(fp.rules.Pipeline({"name": name, "f": F})(X), found, atol=1e-10)
