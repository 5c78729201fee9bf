"""Nothing is lost: interruptions, full disks, damage and company."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fedproof as fp
from fedproof.core import state
from fedproof.runs.checkpoint import Checkpoint

BASE = {"data": "digits", "model": {"hidden": 8}, "rounds": 24, "partition": {"clients": 8}, "evaluation": {"every": 5}}
ADAM = {"optimizer": "adam", "lr": 0.01, "steps": 2}
STATEFUL = {
    "star": BASE | {
        "training": ADAM, "rule": "foolsgold", "topology": {"server_optimizer": "adam"},
        "attacks": [{"name": "poisonedfl", "clients": 1}, {"name": "neurotoxin", "clients": 1}],
    },
    "watched": BASE | {
        "training": {"momentum": 0.9}, "rule": "fltrust", "topology": {"per_round": 4},
        "selection": {"name": "upsampling", "after": 3, "sees": "aggregates"},
        "attacks": [{"name": "targeted-drop", "after": 3}, {"name": "tailored", "direction": "mean"}],
    },
    "relay": BASE | {"training": ADAM, "topology": "relay", "attacks": ["replay", "free-rider"]},
    "gossip": BASE | {"training": ADAM, "topology": "gossip", "rule": "centered-clipping", "attacks": "mimic"},
    "pooled": BASE | {"training": ADAM, "topology": "pooled"},
}  # fmt: skip


def contents(folder):
    kept = [path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")]
    return {str(path.relative_to(folder)): path.read_bytes() for path in kept}


@pytest.fixture(autouse=True)
def every_round(monkeypatch):
    monkeypatch.setenv("FEDPROOF_CHECKPOINT_SECONDS", "0")


@pytest.mark.parametrize("name", STATEFUL)
def test_a_run_that_is_stopped_after_every_round_ends_with_the_same_bytes(name, tmp_path, monkeypatch):
    fp.run(STATEFUL[name], out=tmp_path / "whole")

    def offer(self, run, save=Checkpoint.offer):
        save(self, run)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "offer", offer)
    for stops in range(60):
        try:
            fp.run(STATEFUL[name], out=tmp_path / "pieces")
            break
        except KeyboardInterrupt:
            assert stops < 2 * 24
    assert stops >= 23 and contents(tmp_path / "pieces") == contents(tmp_path / "whole")


def test_a_disk_that_fills_at_any_write_loses_nothing(tmp_path, monkeypatch):
    spec, sync = BASE | {"rounds": 3, "training": ADAM}, os.fsync
    fp.run(spec, out=tmp_path / "whole")
    for room in count():

        def filling(file, left=iter(range(room))):  # noqa: B008
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            sync(file)

        with monkeypatch.context() as full:
            full.setattr(os, "fsync", filling)
            try:
                fp.run(spec, out=tmp_path / str(room))
                break
            except fp.InputError as error:
                assert "No space left" in str(error)
        fp.run(spec, out=tmp_path / str(room))
        assert contents(tmp_path / str(room)) == contents(tmp_path / "whole")
    assert room > 10


def test_a_killed_process_goes_on(tmp_path):
    spec = STATEFUL["star"] | {"rounds": 150, "attacks": "poisonedfl"}
    code = f"import fedproof; fedproof.run({spec!r}, out={str(tmp_path / 'killed')!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while not list(tmp_path.glob("killed/runs/*/checkpoint")):
            assert process.poll() is None
        process.kill()
    fp.run(spec, out=tmp_path / "killed"), fp.run(spec, out=tmp_path / "whole")
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


@pytest.mark.parametrize("name", ["outcome.json", "evidence.safetensors", "model.safetensors"])
def test_a_changed_byte_is_noticed_and_the_run_computed_again(small, tmp_path, capsys, name):
    fp.run(small, out=tmp_path)
    before, (path,) = contents(tmp_path), tmp_path.glob(f"runs/*/{name}")
    content = path.read_bytes()
    path.write_bytes(
        content.replace(b"0.", b"1.", 1) if name == "outcome.json" else content[:-1] + bytes([content[-1] ^ 1])
    )
    fp.run(small, out=tmp_path)
    assert "is damaged" in capsys.readouterr().err and contents(tmp_path) == before


@pytest.mark.parametrize("kept", ["seen", "helper.seen", "memo", "vars(rule)", "vars(closed)"])
def test_state_that_cannot_be_saved_is_never_resumed(small, tmp_path, capsys, kept):
    (tmp_path / "helper.py").write_text("seen = {}\n")
    body = f"    def rule(updates, memo={{}}):\n        {kept}[len({kept})] = 1\n        return updates[0]\n"
    body += "    return rule\n"
    body = body.replace("vars(rule)[len(vars(rule))]", "rule.n").replace("vars(closed)", "closed")
    (tmp_path / "rule.py").write_text(f"import helper\nseen = {{}}\ndef make(closed):\n{body}rule = make({{}})\n")
    fp.run(small | {"rounds": 3, "rule": f"{tmp_path}/rule.py:rule"}, out=tmp_path / "out")
    assert "its own variables" in capsys.readouterr().err


def test_a_file_that_a_rule_reads_as_it_loads_is_part_of_it(small, tmp_path):
    reading = "from pathlib import Path\nSCALE = float(Path(__file__).with_name('scale.txt').read_text())\n"
    (tmp_path / "rule.py").write_text(reading + "def rule(updates):\n    return SCALE * updates.mean(dim=0)\n")
    for scale, learns in [("1", True), ("-1", False)]:
        (tmp_path / "scale.txt").write_text(scale)
        assert (fp.run(small | {"rule": f"{tmp_path}/rule.py:rule"}, out=tmp_path / "out").accuracy > 0.5) == learns


def test_two_commands_on_one_folder_leave_both_studies_whole(small, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: fp.run(small | {"seed": seed % 2}, out=tmp_path), range(4)))
    stored = {fp.load(folder).loss for folder in [tmp_path, *tmp_path.glob("earlier/*")]}
    assert stored == {result.loss for result in results} and len(stored) == 2


def test_opening_a_folder_runs_nothing_that_it_names(small, tmp_path, cli):
    (tmp_path / "rule.py").write_text("def rule(updates):\n    return updates.mean(dim=0)\n")
    fp.run(small | {"rule": f"{tmp_path}/rule.py:rule"}, out=tmp_path / "out")
    (tmp_path / "rule.py").write_text("open('ran', 'w')")
    shutil.copy(tmp_path / "rule.py", tmp_path / "out")
    assert cli("report", "out").status == cli("diagnose", "out").status == 0 and not (tmp_path / "ran").exists()
    index = tmp_path / "out" / "fedproof.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"format": 2}))
    assert "from a newer fedproof" in cli("report", "out").err


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
ARRAYS = st.sampled_from(
    [np.float32(1.5), np.arange(6).reshape(2, 3).T, np.array(True), torch.ones(2, 0), torch.tensor(3)]
)


@given(
    st.recursive(
        LEAVES | ARRAYS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers(), inner)
    )
)
def test_any_plain_state_comes_back_as_it_was(value):
    assert repr(state.from_bytes(state.to_bytes(value))) == repr(value)
