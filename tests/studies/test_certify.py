import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import fedproof as fp
from fedproof.runs.members import Members
from fedproof.runs.spec import changed

BASE = {
    "data": "digits", "model": "linear", "rounds": 15, "training": {"lr": 1.0}, "partition": {"clients": 24},
    "device": "cpu",
}  # fmt: skip
SAMPLED = BASE | {"certify": {"k": 2, "models": 60, "alpha": 0.1}}
TEST = fp.data.Digits().load().test


def members(folder):
    roster = json.loads(Path(folder, "ensemble.json").read_text())
    stored = [load_file(Path(folder, "runs", "members", f"{key}.safetensors")) for key in roster["keys"]]
    return roster["ensemble"]["members"], stored


def majority(folder):
    votes = np.stack([member["votes"][: len(TEST)] for member in members(folder)[1]])
    return np.array([np.bincount(column).argmax() for column in votes.T])


def write_sites(path, spoilt=False):
    random = np.random.default_rng(0)
    lines = ["site,dose,ward,outcome"]
    for row in range(400):
        site, dose = "abcd"[row % 4], random.normal()
        cells = [f"{dose:.3f}" if row % 11 else "", "xy"[row % 3 > 0]]
        cells = [f"{1e12 * dose:.0f}", "z"] if spoilt and site == "a" else cells
        lines.append(",".join([site, *cells, "ill" if dose > 0 else "well"]))
    Path(path).write_text("\n".join(lines))
    return {"name": "table", "path": path, "label": "outcome", "client": "site"}


@pytest.mark.parametrize("plan", [SAMPLED["certify"], {"k": 1}, {"method": "groups", "k": 2}])
def test_predictions_from_the_folder_give_the_reported_curves(tmp_path, plan):
    result = fp.certify(BASE | {"certify": plan}, out=tmp_path)
    predictions = fp.load(tmp_path).predict(TEST.x)
    for level, curve in [
        ("certified", result.certified_accuracy),
        ("certified_saved", result.certified_accuracy_saved),
    ]:
        right = [
            getattr(each, level) for each, y in zip(predictions, TEST.y.tolist(), strict=True) if each.label == str(y)
        ]
        assert curve == [sum(found >= m for found in right) / len(TEST) for m in range(len(curve))]
        assert curve[1] > 0.5 and curve[-1] == 0


def test_a_member_is_the_federation_of_its_clients(tmp_path):
    spec = changed(BASE, {"training.batch": 1000, "training.steps": 2, "rule": "median", "partition.clients": 4})
    fp.certify(spec | {"certify": {"k": 3}}, out=tmp_path)
    for clients, stored in zip(*members(tmp_path), strict=True):
        alone = fp.run(spec | {"exclude": sorted({0, 1, 2, 3} - set(clients))}).state_dict
        torch.testing.assert_close({name: stored[f"model/{name}"] for name in alone}, alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("plan", [SAMPLED["certify"], {"k": 1}, {"method": "groups", "k": 2}])
@pytest.mark.parametrize("attack", [{"name": "label-flip", "boost": 50}, {"name": "non-finite"}])
def test_a_real_attack_by_greedily_chosen_clients_flips_nothing_certified(tmp_path, plan, attack):
    spec, m = BASE | {"certify": plan}, 2
    before = fp.certify(spec, out=tmp_path / "clean").predict(TEST.x)
    left, attackers = members(tmp_path / "clean")[0], []
    for _ in range(m):
        attackers.append(Counter(client for member in left for client in member).most_common(1)[0][0])
        left = [member for member in left if attackers[-1] not in member]
    fp.certify(spec | {"attacks": attack | {"clients": attackers}}, out=tmp_path / "attacked")
    certified = np.array([(each.certified_saved or 0) >= m for each in before])
    flipped = majority(tmp_path / "clean") != majority(tmp_path / "attacked")
    assert certified.mean() > 0.5 and flipped.any() and not flipped[certified].any()
    for clients, clean, attacked in zip(*members(tmp_path / "clean"), members(tmp_path / "attacked")[1], strict=True):
        untouched = all(torch.equal(clean[name], attacked.get(name, torch.empty(0))) for name in clean)
        assert untouched == (clients in left)


def test_a_sites_rows_reach_no_member_that_it_is_not_in(tmp_path):
    for name, spoilt in [("clean", False), ("spoilt", True)]:
        data = write_sites(tmp_path / f"{name}.csv", spoilt)
        result = fp.certify({"data": data, "model": "linear", "rounds": 20, "certify": {"k": 2}}, out=tmp_path / name)
    for clients, clean, spoilt in zip(*members(tmp_path / "clean"), members(tmp_path / "spoilt")[1], strict=True):
        assert all(torch.equal(clean[name], spoilt[name]) for name in clean if name != "votes") == ("a" not in clients)
    (tmp_path / "new.csv").write_text("ward,dose\nx,3\ny,-3\n")
    assert [each.label for each in fp.load(tmp_path / "clean").predict(tmp_path / "new.csv")] == ["ill", "well"]
    with pytest.raises(fp.InputError, match="must be a table file"):
        result.predict(np.zeros((1, 3)))
    with pytest.raises(fp.InputError, match="drawn from the clients' rows"):
        fp.certify({"data": data, "rule": "fltrust"})


def test_a_trained_module_starts_afresh_and_a_stateful_rule_starts_empty():
    def standing_still(updates, state):
        state["rounds"] = state.get("rounds", 0) + 1
        seen.append(state["rounds"])
        return updates.mean(dim=0) * 0

    module, seen = fp.models.Linear().build((1, 8, 8), 10), []
    module.load_state_dict(fp.run(BASE).state_dict)
    result = fp.certify(BASE | {"model": module, "rule": standing_still, "rounds": 2, "certify": {"k": 1}})
    assert result.accuracy < 0.3 and Counter(seen) == {1: 24, 2: 24}
    assert len(result.predict(TEST.x[:3])) == 3


def test_a_parameter_that_cannot_be_reset_is_refused():
    module = fp.models.Linear().build((1, 8, 8), 10)
    module.token = torch.nn.Parameter(torch.ones(3))
    with pytest.raises(fp.InputError, match="'token' may have been trained"):
        fp.certify(SAMPLED | {"model": module})


def test_predict_refuses_a_model_file_that_has_changed(tmp_path):
    source = (
        "from torch import nn\ndef make():\n    return nn.Sequential(nn.Flatten(), nn.Linear(64, 10), nn.Identity())"
    )
    (path := tmp_path / "model.py").write_text(source)
    result = fp.certify(BASE | {"model": f"{path}:make", "certify": {"k": 1}}, out=tmp_path / "out")
    assert fp.load(tmp_path / "out").predict(TEST.x[:9]) == result.predict(TEST.x[:9])
    path.write_text(source.replace("Identity", "ReLU"))
    with pytest.raises(fp.InputError, match="its file has changed"):
        fp.load(tmp_path / "out").predict(TEST.x[:9])


def test_a_diverged_member_casts_a_fixed_vote():
    result = fp.certify(changed(BASE, {"training.lr": 1e30, "model": "mlp", "training.steps": 3, "certify.k": 1}))
    assert result.fixed_votes == result.models == 24
    assert {each.label for each in result.predict(TEST.x[:20])} == {"0"}


def test_too_few_models_abstain():
    result = fp.certify(changed(SAMPLED, {"certify.models": 5}))
    assert result.certified_accuracy == [0] and result.abstained == 1 and "can certify nothing" in repr(result)


def test_an_interrupted_or_enlarged_ensemble_reuses_its_members(tmp_path, monkeypatch):
    trained, train = [], Members.train

    def counting(self, clients, after_round):
        if len(trained) >= limit:
            raise KeyboardInterrupt
        trained.append(tuple(clients))
        return train(self, clients, after_round)

    whole = fp.certify(SAMPLED).to_dict()
    monkeypatch.setattr(Members, "train", counting)
    limit = 10
    with pytest.raises(KeyboardInterrupt):
        fp.certify(changed(SAMPLED, {"certify.models": 30}), out=tmp_path)
    limit = 1000
    smaller = fp.certify(changed(SAMPLED, {"certify.models": 30}), out=tmp_path)
    next((tmp_path / "runs" / "members").iterdir()).write_bytes(b"damaged")
    assert fp.certify(SAMPLED, out=tmp_path).to_dict() == whole
    assert len(trained) == len(set(trained)) + 1
    assert whole["by_models"][-2]["certified_accuracy"] == smaller.certified_accuracy
    assert fp.load(tmp_path / "earlier" / "1").predict(TEST.x[:5]) == smaller.predict(TEST.x[:5])


def test_the_command_line_certifies_and_predicts(cli):
    Path("spec.toml").write_text('data = "breast-cancer"\nrounds = 20\ncertify = { k = 1, other_k = [20] }\n')
    done = cli("certify", "spec.toml", "--out", "out", "--json")
    assert done.err.index("at most 9 malicious clients") < done.err.index("Training")
    assert [curve["k"] for curve in json.loads(done.out)["by_k"]] == [1, 20]
    test = fp.data.BreastCancer().load().test
    np.savez("rows.npz", x=test.x)
    predictions = json.loads(cli("predict", "out", "rows.npz", "--json").out)["predictions"]
    assert np.mean([each["label"] == "benign" for each in predictions] == test.y.numpy()) > 0.9
    assert cli("predict", "out", "rows.npz").out.split("\n")[0].split("\t") == list(map(str, predictions[0].values()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"certify.k": 25}, "certify.k: 25 is more than the 24 clients"),
        ({"rule": "krum"}, "n is certify.k"),
        ({"rule": "bulyan", "certify": {"method": "groups", "k": 5}}, "groups are too small for bulyan"),
        ({"topology": "relay"}, "is a star"),
        ({"align": {"name": "coral", "clients": [0]}}, "fitted on other clients' rows"),
        ({"attacks": "random-drop"}, "a network attacker is none"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(fp.InputError, match=message):
        fp.certify(changed(SAMPLED, changes))


def test_a_warm_start_is_refused(tmp_path):
    fp.run(BASE, out=tmp_path)
    with pytest.raises(fp.InputError, match="common warm start"):
        fp.certify(changed(SAMPLED, {"model.weights": tmp_path / "model.safetensors"}))
