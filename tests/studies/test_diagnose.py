import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import fedproof as fp
from fedproof.forensics.fldetector import hessian_times

EXAMPLES = Path(__file__).parents[2] / "examples"
SWAP = {"name": "label-swap", "classes": [1, 7], "clients": [0, 1]}
SHIFTS = [{"name": "affine", "gain": 1.5, "offset": 0.75, "clients": [8]}, {"name": "contrast", "clients": [9]}]
BASE = {"data": "digits", "rounds": 40, "partition": {"clients": 10}, "training": {"lr": 0.3}, "device": "cpu"}


def initials(result):
    return "".join(client.verdict[0] for client in result.clients)


@pytest.mark.parametrize(
    ("attack", "reason"),
    [
        (SWAP, "labels 1 and 7 look swapped"),
        (SWAP | {"rounds": [17, 32]}, "labels 1 and 7 look swapped"),
        ({"name": "label-flip"}, "several labels look swapped"),
        ({"name": "sign-flip"}, "reversed"),
        ({"name": "sign-flip", "scale": 100}, "reversed"),
        ({"name": "fang-trim"}, "crafted"),
        ({"name": "fang-krum"}, "crafted"),
        ({"name": "alie", "z": 1}, "crafted"),
        ({"name": "non-finite"}, "40 of its 40 updates were not finite"),
    ],
)
def test_cheaters_are_named_and_the_different_are_not(attack, reason):
    shifts = [] if "scale" in attack or "rounds" in attack else SHIFTS
    result = fp.diagnose(BASE | {"attacks": attack | {"clients": [0, 1]}, "shifts": shifts})
    assert initials(result) == "ssoooooo" + ("dd" if shifts else "oo")
    assert reason in result.clients[0].reason


@pytest.mark.parametrize(
    "changes",
    [
        {"training": {"optimizer": "adam", "epochs": 2}},
        {"training": {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01, "steps": 3}},
        {"topology": {"per_round": 3}},
        {"topology": "relay", "rounds": 4, "training": {"epochs": 2}},
        {"model": "cnn"},
        {
            "model": lambda: nn.Sequential(
                nn.Flatten(), nn.Linear(64, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 10)
            )
        },
    ],
)
def test_other_recipes_and_models(path, changes):
    assert initials(fp.diagnose(BASE | {"attacks": SWAP} | changes)) == "ssoooooooo"


@pytest.mark.parametrize("partition", ["iid", "dirichlet", "shards"])
def test_label_skew_is_no_offence(partition):
    assert "s" not in initials(fp.diagnose(BASE | {"partition": {"name": partition, "clients": 10}}))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("changes", [{}, {"topology": "relay", "rounds": 10, "training": {"epochs": 1}}])
def test_a_site_with_harder_cases_is_not_accused(tmp_path, seed, changes):
    random = np.random.default_rng(seed)
    x, y = random.standard_normal((1500, 5)), random.integers(2, size=1500)
    sites = np.arange(1500) % 4
    x[:, 0] += (2 * y - 1) * np.where(sites == 0, 0.4, 1.2)
    np.savez(path := tmp_path / "sites.npz", x=x, y=y, client=sites)
    assert "s" not in initials(fp.diagnose({"data": {"name": "npz", "path": path}, "model": "linear"} | changes))


@pytest.mark.parametrize("changes", [{"rounds": 1}, {"holdout": {"trusted": 0}}, {"training": {"lr": 1e6}}])
def test_thin_evidence_gives_unknown(changes):
    assert initials(fp.diagnose(BASE | changes)) == "u" * 10


def test_a_folder_is_judged_by_its_evidence_alone(cli):
    spec = BASE | {"attacks": SWAP, "shifts": SHIFTS}
    fp.run(spec, out="done")
    Path("done/spec.toml").unlink()
    for file in [Path("done/fedproof.json"), *Path("done").glob("runs/*/outcome.json")]:
        stored = json.loads(file.read_text())
        for holder in (stored, stored.get("summary", {})):
            holder |= {"attackers": [5]} if "attackers" in holder else {}
        stored |= {"spec": {"data": "digits"}} if "spec" in stored else {}
        file.write_text(json.dumps(stored))
    found = cli("diagnose", "done", "--json").json
    assert found["clients"] == fp.diagnose(spec).to_dict()["clients"]
    assert found["accuracy_without_suspects"] is None
    assert cli("diagnose", "results/done-diagnose", "--json").json == found


def test_retraining_without_the_suspects_is_that_run():
    spec = BASE | {"attacks": {"name": "sign-flip", "clients": [2, 4, 6]}}
    result = fp.diagnose(spec)
    assert result.accuracy_without_suspects == fp.run(BASE | {"exclude": [2, 4, 6]}).accuracy > result.accuracy
    assert [client.id for client in result.clients if client.auror] == [2, 4, 6]


def test_results_without_evidence_are_refused(small):
    with pytest.raises(fp.InputError, match="no evidence about clients"):
        fp.diagnose(fp.sweep(small | {"sweep": {"rounds": [1]}}))


@pytest.mark.parametrize("swappers", [1, 2])
def test_the_ucm_challenges(mnist, swappers):
    spec = tomllib.loads((EXAMPLES / "ucm-challenge.toml").read_text())
    result = fp.diagnose(spec | {"attacks": spec["attacks"][:swappers]})
    assert [client.classes for client in result.clients] == [["1", "7"], [], ["0", "8"] if swappers == 2 else []]
    assert {(2, 0), (0, 1)} <= {(jump.source, jump.target) for jump in result.jumps}
    shown = {rerun.last: rerun.swapped for rerun in result.reruns}
    assert shown == {0: [("1", "7")], 1: [], 2: [("0", "8")] if swappers == 2 else []}


def test_fldetector_finds_inconsistent_clients_and_its_hessian_meets_the_secant_equation(small):

    steps, curvature = torch.randn(4, 9, dtype=torch.float64), torch.linspace(1, 3, 9)
    torch.testing.assert_close(
        hessian_times(steps[-1], [(step, curvature * step) for step in steps]), curvature * steps[-1]
    )
    spec = small | {
        "rounds": 50,
        "training": {"lr": 0.3, "batch": 200},
        "rule": "median",
    }  # whole clients, as in its paper
    result = fp.diagnose(spec | {"attacks": "fang-trim"})
    assert [client.id for client in result.clients if client.fldetector] == result.runs[0].outcome.attackers
    assert {client.fldetector for client in fp.diagnose(spec | {"topology": {"per_round": 5}}).clients} == {None}
