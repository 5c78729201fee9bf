"""Each example's spec, through the command line, cut down to a moment on small digits."""

import tomllib
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
BRIEFLY = "evaluation={ examples = 20, steps = 2 }"
SMALL = {
    "certify-mnist": ["certify.models=20", "model=linear"],
    "fang-mnist": ["audit.seeds=1", "audit.breakdown=false"],
    "fat-byzantine": ["model=linear", "audit.rules=krum", "audit.breakdown=false", BRIEFLY],
    "fat-femnist": [BRIEFLY],
    "fat-mnist": [BRIEFLY],
    "gossip-backdoor": ["partition.size=10"],
    "resnet-fashion": ["training.steps=1"],
    "targeted-drop": ["partition.size=", "rounds=16", "sweep.seed=[0]"],
    "targeted-drop-text": ["partition.size=", "rounds=16", "model=linear"],
    "ucm-fgsm": ["sweep.seed=[0]", "sweep.attacks.epsilon=[0.1]"],
    "ucm-topologies": ["sweep.seed=[0]"],
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_an_example_runs(cli, path):
    command = next(
        (study for study in ("audit", "sweep", "certify") if study in tomllib.loads(path.read_text())), "run"
    )
    changes = ["data=digits", "rounds=2", *SMALL.get(path.stem, [])]
    found = cli(command, path, "--json", *(f"--set={change}" for change in changes)).json
    assert found["command"] == command
    assert all(0 <= each["accuracy"] <= 1 for each in found.get("cells") or found.get("rows") or [found])
