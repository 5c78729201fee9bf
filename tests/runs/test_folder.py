import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import fedproof as fp
from fedproof.studies import runner


@pytest.fixture
def trained(monkeypatch):
    """A list that grows with each run that is really computed."""
    setups, simulate = [], runner.simulate
    monkeypatch.setattr(runner, "simulate", lambda setup, *rest: setups.append(setup) or simulate(setup, *rest))
    return setups


def test_the_model_loads_into_the_plain_module_and_starts_another_run(small, tmp_path):
    result = fp.run(small | {"model": "cnn", "training": {"lr": 0.3}}, out=tmp_path)
    module, test = fp.models.CNN().build((1, 8, 8), 10), fp.data.Digits().load().test
    module.load_state_dict(load_file(tmp_path / "model.safetensors"))
    assert (module(test.x).argmax(dim=1) == test.y).double().mean() == pytest.approx(result.accuracy)
    assert torch.nn.functional.cross_entropy(module(test.x), test.y).item() == pytest.approx(result.loss, rel=1e-4)
    resumed = fp.run(small | {"model": {"name": "cnn", "weights": tmp_path / "model.safetensors"}, "rounds": 1})
    assert resumed.curve[0].accuracy == result.accuracy


@pytest.mark.parametrize("study", [fp.run, fp.audit, fp.sweep])
def test_the_stored_spec_repeats_the_study_and_nothing_is_trained_twice(small, tmp_path, trained, study):
    spec = small | {"rule": ["clip", "median"], "attacks": "noise", "sweep": {"rounds": [2, 3]}}
    first = study(spec | {"audit": {"rules": "krum", "attacks": {"name": "alie", "z": 2}}}, out=tmp_path)
    trained.clear()
    assert study(tmp_path / "spec.toml", out=tmp_path).to_dict() == first.to_dict()
    assert fp.load(tmp_path).to_dict() == json.loads((tmp_path / "metrics.json").read_text()) == first.to_dict()
    assert not trained


def test_going_on_from_a_folders_own_model_stays_repeatable(small, tmp_path):
    fp.run(small, out=tmp_path)
    second = fp.run(small | {"model": {"name": "linear", "weights": tmp_path / "model.safetensors"}}, out=tmp_path)
    assert fp.run(tmp_path / "spec.toml").loss == second.loss


def test_a_larger_audit_reuses_the_cells_it_shares(small, tmp_path, trained):
    for rules in (["mean"], ["mean", "median"]):
        fp.audit(small | {"audit": {"rules": rules, "attacks": "noise", "seeds": 1, "breakdown": False}}, out=tmp_path)
    assert len(trained) == 4


def test_another_experiment_overwrites_nothing(small, tmp_path):
    first, second = (fp.run(small | {"seed": seed}, out=tmp_path) for seed in (0, 1))
    assert fp.load(tmp_path).loss == second.loss != first.loss == fp.load(tmp_path / "earlier" / "1").loss
    torch.testing.assert_close(load_file(tmp_path / "earlier" / "1" / "model.safetensors"), first.state_dict)


def test_editing_own_code_or_what_it_imports_invalidates_its_results(small, tmp_path, trained):
    (tmp_path / "own_rule.py").write_text("from own_scale import SCALE\ndef scaled(u): return SCALE * u.mean(0)")
    losses = []
    for scale in ("1", "1", "0.01"):
        (tmp_path / "own_scale.py").write_text(f"SCALE = {scale}")
        losses.append(fp.run(small | {"rule": f"{tmp_path}/own_rule.py:scaled"}, out=tmp_path / "out").loss)
    assert len(trained) == 2 and losses[0] == losses[1] < losses[2]


def test_objects_that_cannot_be_fingerprinted_are_never_reused(small, tmp_path, trained):
    for _ in range(2):
        fp.run(small | {"rule": lambda updates: updates.mean(0)}, out=tmp_path)
    assert len(trained) == 2


@pytest.mark.parametrize("name", ["outcome.json", "evidence.safetensors", "model.safetensors"])
def test_a_damaged_run_is_computed_again(small, tmp_path, trained, name):
    first = fp.run(small, out=tmp_path)
    (file,) = tmp_path.glob(f"runs/*/{name}")
    file.write_bytes(file.read_bytes()[:-9])
    assert fp.run(small, out=tmp_path).loss == first.loss
    assert len(trained) == 2


def test_a_failed_write_leaves_the_earlier_results_whole(small, tmp_path, monkeypatch):
    first = fp.run(small, out=tmp_path)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(fp.InputError, match="No space left"):
        fp.run(small | {"seed": 1}, out=tmp_path)
    assert fp.load(tmp_path).loss == first.loss and not list(tmp_path.rglob("*.part"))


def test_a_users_own_files_are_left_alone(small, tmp_path):
    (tmp_path / "spec.toml").write_text("mine")
    with pytest.raises(fp.InputError, match="would be overwritten"):
        fp.run(small, out=tmp_path)
    assert (tmp_path / "spec.toml").read_text() == "mine"


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "fedproof.json").write_text('{"format": 99}')
    with pytest.raises(fp.InputError, match="newer fedproof"):
        fp.load(tmp_path)
