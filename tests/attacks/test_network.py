import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import fedproof as fp
from fedproof.runs.setup import set_up
from fedproof.runs.spec import changed

EXAMPLES = Path(__file__).parents[2] / "examples"
RARE = {
    "data": "digits", "model": "linear", "rounds": 60, "training": {"lr": 0.5, "epochs": 2}, "device": "cpu",
    "partition": {"name": "rare-class", "clients": 20, "holders": 4}, "topology": {"per_round": 5},
}  # fmt: skip


def holders(spec):
    return set(np.flatnonzero(set_up(fp.Experiment(**spec)).cast.holders(0)))


def lost(result):
    evidence = result.runs[0].evidence()
    return set(evidence["ids"][~evidence["arrived"]])


@pytest.mark.parametrize("size", [None, 40])
def test_only_holders_have_the_rare_class(size):
    population = set_up(fp.Experiment(**changed(RARE, {"partition.size": size}))).population
    shares = sorted((population.held_by(client).y == 0).double().mean().item() for client in range(20))
    assert shares == pytest.approx([0] * 16 + [0.5] * 4)
    rows = population.holdings.rows
    assert len(set(rows)) == len(rows) == (20 * size if size else len(population.train) - 100 - 143)


@pytest.mark.parametrize("name", ["targeted-drop", "oracle-drop"])
@pytest.mark.parametrize("direction", ["up", "down"])
def test_dropping_the_holders_loses_their_class(path, name, direction):
    result = fp.run(RARE | {"attacks": {"name": name, "drop": 4, "direction": direction}})
    assert lost(result) >= holders(RARE)
    assert result.target_accuracy < 0.1 and fp.run(RARE).target_accuracy > 0.8
    assert np.mean(result.class_accuracy[1:]) > 0.8


def test_dropped_clients_are_as_if_absent_and_never_lower_f(small):
    dropped = fp.run(small | {"rule": "trimmed-mean", "attacks": {"name": "random-drop", "drop": [1, 4]}})
    absent = fp.run(small | {"rule": {"name": "trimmed-mean", "f": 3}, "exclude": [1, 4]})
    torch.testing.assert_close(dropped.state_dict, absent.state_dict)
    assert (dropped.updates_lost, dropped.updates_dropped, dropped.attackers) == (60, 0, [])


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_round_in_which_nothing_arrives(path, small, tmp_path, direction):
    spec = small | {"attacks": {"name": "random-drop", "drop": 15, "direction": direction, "rounds": [1, 29]}}
    result = fp.run(spec | {"evaluation": {"every": 29}}, out=tmp_path)
    assert result.rounds_skipped == 29 and result.curve[0].loss == result.curve[1].loss > result.loss
    assert {client.verdict for client in fp.diagnose(tmp_path).clients} == {"unknown"}


def test_a_limited_attacker_touches_only_what_it_sees():
    spec = RARE | {"attacks": {"name": "targeted-drop", "drop": 20, "sees": "limited", "visible": 6, "after": 20}}
    (wiretap,) = set_up(fp.Experiment(**spec)).federation.network.wiretaps
    assert lost(fp.run(spec)) == set(np.flatnonzero(wiretap.reach)) and wiretap.reach.sum() == 6


def test_a_replayed_update_is_the_first_one_again(small):
    evidence = fp.run(small | {"attacks": {"name": "replay", "clients": [3], "rounds": [5, 30]}}).runs[0].evidence()
    norms = evidence["norms"][evidence["ids"] == 3]
    assert (norms[4:] == norms[0]).all() and len(set(norms[:4])) == 4


@pytest.mark.parametrize("sees", ["updates", "aggregates"])
def test_upsampling_favours_holders_that_deliver(sees):
    blocked, *others = holders(RARE)
    selection = {"name": "upsampling", "favoured": 3, "factor": 4, "sees": sees, "after": 100}
    attack = {"name": "random-drop", "drop": [blocked], "rounds": [80, 300]}
    ids = fp.run(RARE | {"rounds": 300, "selection": selection, "attacks": attack}).runs[0].evidence()["ids"]
    asked = np.bincount(ids[100:].ravel()) / 200
    assert asked[blocked] < 0.25 and asked[others].mean() > (0.55 if sees == "updates" else 0.3)


def test_backdoor_success_is_measured_on_triggered_inputs_of_other_classes(small):
    attack = {"name": "backdoor", "clients": 3, "target": 2, "size": 2, "boost": 3}
    result, test = fp.run(small | {"attacks": attack}), fp.data.Digits().load().test
    x = test.x[test.y != 2].clone()
    x[:, :, :2, :2] = 1
    assert result.attack_success == pytest.approx(np.mean(np.array(result.predict(x)) == "2"))
    assert result.clean_attack_success == pytest.approx(np.mean(np.array(fp.run(small).predict(x)) == "2"))
    assert result.attack_success > 0.7 > 0.2 > result.clean_attack_success


def test_a_boost_multiplies_the_update_in_its_rounds_only(small):
    def norms(**keys):
        attack = {"name": "backdoor", "clients": [0], "rounds": [2, 2], **keys}
        evidence = fp.run(small | {"rounds": 2, "attacks": attack}).runs[0].evidence()
        return evidence["norms"][evidence["ids"] == 0]

    assert norms(boost=10) == pytest.approx(norms() * [1, 10])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"partition.target": 12}, "there is no class 12"),
        ({"attacks": {"name": "targeted-drop", "target": "cat"}}, "there is no class 'cat'"),
        ({"attacks": {"name": "backdoor", "target": 10}}, "there is no class 10"),
        ({"attacks": {"name": "targeted-drop", "after": 60}}, "would start in round 61"),
        ({"attacks": {"name": "oracle-drop", "drop": 5}}, "more than the 4 that hold the class"),
        ({"attacks": {"name": "oracle-drop", "drop": [1]}}, "use random-drop"),
        (
            {"attacks": {"name": "targeted-drop", "sees": "encrypted"}, "topology": "star"},
            "tells targeted-drop nothing",
        ),
        ({"selection": {"name": "upsampling", "after": 60}}, "would start in round 61"),
        ({"attacks": {"name": "noise", "placement": "degree"}}, "needs the gossip topology"),
        ({"partition.size": 500}, "this needs 1,000 examples of the target class"),
        ({"selection": "upsampling", "topology": "star"}, "would have no effect"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(fp.InputError, match=message):
        fp.run(changed(RARE, changes))


def test_the_slides_findings_on_mnist(mnist):
    spec = tomllib.loads((EXAMPLES / "targeted-drop.toml").read_text()) | {"evaluation": {"every": 100}}
    targeted, watched = fp.run(spec), fp.run(changed(spec, {"attacks.0.drop": 0, "attacks.0.sees": "encrypted"}))
    assert targeted.identification.found[49] >= 12 > watched.identification.found[49] > 2 * 2.25
    assert targeted.identification.rounds_to_see_all == pytest.approx(33.18, abs=0.01)
    random = fp.run(spec | {"attacks": {"name": "random-drop", "drop": 15}})
    assert targeted.target_accuracy <= 0.1 and random.target_accuracy == pytest.approx(watched.target_accuracy, abs=0.1)
    third = changed(spec, {"attacks.0.drop": 5})
    hurt, helped = (fp.run(third | {"selection": name}).target_accuracy for name in ("uniform", "upsampling"))
    assert helped - hurt >= (watched.target_accuracy - hurt) / 2 > 0.05


def test_the_target_is_by_default_the_partitions():
    spec = changed(RARE, {"partition.target": 7, "attacks": "targeted-drop", "selection": "upsampling", "rounds": 20})
    result = fp.run(spec)
    assert (result.target, result.identification.holders, result.spec["selection"]["target"]) == ("7", 4, 7)
