"""Users' own rules and attacks."""

import sys

import pytest
import torch

import fedproof as fp
from fedproof.attacks import InformedAttack
from fedproof.rules import Rule


def test_files_in_two_folders_each_get_their_own_helper(small, tmp_path):
    for folder, sign in [("a", 1), ("b", -1)]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "own_sign.py").write_text(f"SIGN = {sign}")
        (tmp_path / folder / "r.py").write_text("from own_sign import SIGN\ndef rule(u): return SIGN * u.mean(0)")
    plan = {"rules": [f"{tmp_path}/{folder}/r.py:rule" for folder in "ab"], "attacks": "gaussian", "seeds": 1}
    clean = {standing.rule: standing.clean for standing in fp.audit(small | {"audit": plan}).ranking}
    assert clean["rule #1"] > 0.8 > 0.2 > clean["rule #2"]


def test_editing_a_package_elsewhere_invalidates_results(small, tmp_path, monkeypatch):
    (tmp_path / "root/own_package").mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "root"), *sys.path])
    (tmp_path / "r.py").write_text("from own_package.core import SIGN\ndef rule(u): return SIGN * u.mean(0)")
    accuracies = []
    for sign in ("+1", "-1"):
        (tmp_path / "root/own_package/core.py").write_text(f"SIGN = {sign}")
        accuracies.append(fp.run(small | {"rule": f"{tmp_path}/r.py:rule"}, out=tmp_path / "out").accuracy)
    assert accuracies[0] > 0.8 > 0.2 > accuracies[1]


def test_state_and_random_draws_belong_to_one_run(small, tmp_path):
    source = (
        "import torch\nseen = []\ndef rule(u):\n    seen.append(1)\n    return u[torch.randint(15, ())] / len(seen)"
    )
    (tmp_path / "r.py").write_text(source)
    before, spec = torch.get_rng_state(), fp.Experiment(**small, rule=f"{tmp_path}/r.py:rule")
    assert fp.run(spec).loss == fp.run(spec).loss
    assert torch.equal(torch.get_rng_state(), before)


def test_a_search_never_disturbs_the_rules_state(small):
    counts = []

    def counting(updates, state):
        state["calls"] = state.get("calls", 0) + 1
        counts.append(state["calls"])
        return updates.median(dim=0).values

    fp.run(small | {"rounds": 3, "rule": counting, "attacks": {"name": "alie", "z": "search"}})
    assert len(counts) > 10 and max(counts) == 3


def test_an_attack_cannot_touch_the_honest_updates(small):
    class Reverse(InformedAttack):
        in_place: bool

        def craft(self, view):
            updates = view.everyone.matrix
            return (updates.neg_() if self.in_place else updates.neg()).mean(0).numpy()

    assert len({fp.run(small | {"attacks": Reverse(in_place=flag)}).loss for flag in (True, False)}) == 1


def test_mistakes_are_named(small):
    class Misspelt(Rule):
        def combin(self, updates, server): ...

    class Short(InformedAttack):
        def craft(self, view):
            return torch.zeros(3)

    for changes, message in [
        ({"rule": Misspelt}, "must define combine"),
        ({"rule": Short}, "kind attack, not rule"),
        ({"rule": lambda updates: updates.mean()}, r"shape \(650,\), not \(\)"),
        ({"attacks": Short()}, r"shape \(650,\) or \(3, 650\)"),
        ({"lr": 1}, "did you mean 'training.lr'"),
    ]:
        with pytest.raises(fp.InputError, match=message):
            fp.run(small | changes)
