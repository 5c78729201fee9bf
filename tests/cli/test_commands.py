import subprocess
import sys
from pathlib import Path

import pytest

from fedproof.runs import memory


@pytest.fixture
def spec(cli):
    assert cli("init").status == 0
    return "spec.toml"


def test_the_starter_spec_serves_every_command(cli, spec):
    run = cli("run", spec, "--json", "--out", "here").json
    assert run["accuracy"] > 0.85 and len(run["class_accuracy"]) == 10
    Path("here/report.html").unlink()
    assert f"{run['accuracy']:.1%}" in cli("report", "here").out
    assert Path("here/report.html").exists()
    assert len(cli("sweep", spec, "--json", "--set", "rounds=2").json["rows"]) == 9
    assert "clip+mean" in cli("audit", spec, "--set", "rounds=2", "--set", "audit.seeds=1").out
    assert "already exists" in cli("init").err


def test_list_describes_the_classes(cli):
    assert {"krum", "fang-trim", "mnist", "cnn"} <= {entry["name"] for entry in cli("list", "--json").json["entries"]}
    assert "n >= 2f + 3" in cli("list", "krum").out


def test_own_code_beside_the_spec_may_print(cli):
    Path("project").mkdir()
    source = "from torch import nn\ndef make(width):\n    print('hello')\n    return nn.Linear(width, 2)"
    Path("project/nets.py").write_text(source)
    Path("project/s.toml").write_text('data = "breast-cancer"\nmodel = { name = "nets.py:make", width = 30 }')
    assert cli("run", "project/s.toml", "--json").json["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["ronds=3"], "ronds: unknown key; did you mean 'rounds'?"),
        (["rule=krun"], "rule: unknown rule 'krun'; did you mean 'krum'?"),
        (["partition.alpah=1"], "partition.alpah: unknown key; did you mean 'alpha'?"),
        (["attacks.0.knowledge=ful"], "did you mean 'full'?"),
        (["rule.f=10"], "n >= 2f + 1, but n = 20 and f = 10"),
        (["partition.clients=5000"], "partition.clients: 5,000 clients need an example each"),
        (["topology.per_round=21"], "more than the 20 clients"),
        (["attacks.0.clients=[3, 20]"], "there is no client 20"),
        (["attacks=alie", "partition.clients=10"], "z = 0"),
        (["training.lr=-1"], "training.lr: should be greater than 0"),
        (["training.lr=nan"], "training.lr: should be"),
        (["training={steps=1, epochs=2}"], "`steps` or `epochs`"),
        (["training.momentum=0.9", "training.state=reset"], "training.momentum: would have no effect"),
        (["training.momentum=0.9", "training.optimizer=adam"], "no effect with Adam"),
        (["data=breast-cancer", "model=cnn"], "cnn needs images"),
        (["model=missing.py:make"], "there is no file missing.py"),
        (["audit.seeds=1"], "would have no effect"),
        (["rounds"], "dotted.key=value"),
    ],
)
def test_a_mistake_is_one_message_before_any_training(cli, spec, changes, message):
    done = cli("run", spec, "--json", *(part for change in changes for part in ("--set", change)))
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
    assert not Path("results").exists()


def test_set_can_replace_and_remove_keys(cli, spec):
    changes = ["training.epochs=1", "partition.name=iid", "partition.alpha=", "attacks=", "rounds=2"]
    assert cli("run", spec, "--json", *(f"--set={change}" for change in changes)).json["attackers"] == []
    assert "it is swept" in cli("sweep", spec, "--set", "seed=7").err


def test_bad_files_and_folders_are_named(cli, spec):
    Path("broken.toml").write_text("rounds = ")
    for arguments, message in [
        (["run", "broken.toml"], "broken.toml is not valid TOML"),
        (["run", "absent.toml"], "can't read absent.toml"),
        (["run", spec, "--out", "broken.toml/out"], "can't write to broken.toml/out"),
        (["report", "."], "not a results folder"),
    ]:
        done = cli(*arguments)
        assert done.status == 2 and message in done.err and "Training" not in done.err


def test_a_job_that_cannot_fit_is_refused_with_an_estimate(cli, spec, monkeypatch):
    monkeypatch.setattr(memory, "free", lambda device: 10**9)
    done = cli("run", spec, "--set", "partition.clients=1000", "--set", "model.hidden=[4000]")
    assert done.status == 2 and "needs about 2.4 GB, but 1.0 GB is free" in done.err


def test_help_does_not_import_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fedproof", "--help"], capture_output=True, text=True
    )
    assert "audit" in done.stdout and "torch" not in done.stderr
