"""What an audit adds to its grid: whole catalogues, tuning, sites in turn, breakdown points and exports."""

import re

import numpy as np
import pytest
import torch

import fedproof as fp
from fedproof.attacks import ClientAttack
from fedproof.rules import PreAggregator, Rule

QUICK = {"seeds": 1, "breakdown": False}


def test_all_means_every_rule_and_every_attack(small):
    tiny = small | {"rounds": 2}
    rules = fp.audit(tiny | {"audit": QUICK | {"rules": "all", "attacks": "sign-flip"}}).ranking
    stages = {stage for standing in rules for stage in re.findall(r"[a-z-]+", standing.rule)}
    assert stages >= {*Rule.catalogue(), *PreAggregator.catalogue()} - {"two-norm-clip"}
    attacks = fp.audit(tiny | {"audit": QUICK | {"rules": "median", "attacks": "all"}}).attack_ranking
    assert {standing.attack for standing in attacks} >= set(ClientAttack.catalogue())
    assert [standing.knowledge for standing in attacks] == sorted(standing.knowledge for standing in attacks)


def test_a_short_rule_in_a_file_meets_the_standard_attacks(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def middle(updates):\n    return updates.median(dim=0).values\n")
    spec = 'data = "digits"\nrounds = 20\ntraining.lr = 1.0\nmodel = "linear"\n'
    (tmp_path / "spec.toml").write_text(spec + 'audit = { rules = "mine.py:middle", seeds = 1, breakdown = false }')
    done = cli("audit", "spec.toml", "--json")
    (standing,) = done.json["ranking"]
    assert {"tailored", "backdoor"} <= {cell["attack"] for cell in done.json["cells"]}
    assert standing["worst"] < standing["clean"] and 0 <= standing["backdoor"] <= 1
    assert re.match(r"This takes up to \d+ runs, and roughly \d+ s", done.err)


def test_the_breakdown_point_is_where_ten_points_are_lost(small):
    attack = {"name": "sign-flip", "scale": 50}
    plan = {"rules": ["mean", "trimmed-mean"], "attacks": attack, "attackers": 2, "seeds": 1}
    for standing in fp.audit(small | {"audit": plan}).ranking:
        spec = small | {"rule": {"name": standing.rule, "f": 2}}
        costs = [
            standing.clean - fp.run(spec | {"attacks": attack | {"clients": count}}).accuracy for count in range(5)
        ]
        assert standing.breakdown == np.argmax(np.array(costs) > 0.1) / 15 > 0


def test_tuning_takes_each_rules_best_worst_case_on_validation_data(small):
    rates, attack = [0.01, 1.0, 3.0], {"name": "sign-flip", "scale": 2}
    plan = QUICK | {"rules": ["median", "multi-krum"], "attacks": attack, "tune": {"training.lr": rates}}
    result = fp.audit(small | {"training": {"lr": 0.01}, "audit": plan})
    for rule in plan["rules"]:
        specs = {rate: small | {"rule": rule, "training": {"lr": rate}} for rate in rates}
        worst = {
            rate: min(fp.run(spec | {"attacks": a}).validation_accuracy for a in ([], attack))
            for rate, spec in specs.items()
        }
        assert worst[result.tuned[rule]["training.lr"]] == max(worst.values())
    assert ", tuned" in repr(result) and "untuned" in repr(fp.audit(small | {"audit": plan | {"tune": False}}))


def test_tuning_reaches_a_rules_own_settings(small):
    plan = QUICK | {"rules": ["multi-krum", "mean"], "attacks": "noise", "tune": {"rule.m": [15, 10]}}
    tuned = fp.audit(
        small | {"rule": {"name": "multi-krum"}, "audit": plan | {"rules": [{"name": "multi-krum", "m": 14}]}}
    ).tuned
    assert tuned["multi-krum"] == {"rule.0.m": 10}
    assert fp.audit(small | {"audit": plan | {"tune": True}}).tuned.keys() >= {"multi-krum", "mean"}
    with pytest.raises(fp.InputError, match=r"audit\.tune\.rule\.q: none of the rules"):
        fp.audit(small | {"audit": plan | {"tune": {"rule.q": [1]}}})


@pytest.fixture
def sites():
    x = torch.randn(1200, 4, generator=torch.Generator().manual_seed(0))
    y, edges = (
        (x[:, 0] > 0).long(),
        {"Aarau": (0, 100), "<script>": (100, 900), "=1+1": (900, 1000), "A_&%": (1000, 1200)},
    )
    return {name: (x[a:b], y[a:b]) for name, (a, b) in edges.items()}


def test_each_site_is_tried_as_the_attacker(sites):
    plan = QUICK | {"rules": "mean", "attacks": "label-flip"}
    result = fp.audit({"data": sites, "rounds": 20, "training": {"lr": 0.5}, "audit": plan})
    assert sorted(run.labels["attackers"][0] for run in result.runs if "attackers" in run.labels) == sorted(sites)
    assert result.cells[1].attackers == ["<script>"] and result.cells[1].accuracy < 0.5


def test_names_stay_text_in_every_export(sites, tmp_path):
    result = fp.diagnose({"data": sites, "rounds": 20}, out=tmp_path)
    page, table, latex = (fp.report(tmp_path, tmp_path / f"x.{kind}").read_text() for kind in ("html", "csv", "tex"))
    assert "<script>" not in page and "&lt;script&gt;" in page and "<script>" not in result._repr_html_()
    assert "\n'=1+1," in table
    assert r"\textless{}script\textgreater{}" in latex and r"A\_\&\%" in latex
    assert sorted(result.to_frame()["id"]) == sorted(sites)


def test_figures_go_to_pdf(small, tmp_path):
    fp.audit(small | {"audit": QUICK | {"rules": ["mean", "median"], "attacks": "noise"}}).to_pdf(tmp_path / "f.pdf")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "f.pdf").read_bytes())) == 2
    assert b"/FontFile2" in (tmp_path / "f.pdf").read_bytes() and b"/Type3" not in (tmp_path / "f.pdf").read_bytes()


def test_costly_poison_is_made_once_for_all_rules_and_changes_nothing(small, monkeypatch):
    made, poison = [], fp.attacks.FGSM.poison
    monkeypatch.setattr(fp.attacks.FGSM, "poison", lambda *given: made.append(1) or poison(*given))
    cells = fp.audit(small | {"audit": QUICK | {"rules": ["mean", "median"], "attacks": "fgsm"}}).cells
    assert len(made) == 1 and cells[-1].accuracy == fp.run(small | {"rule": "median", "attacks": "fgsm"}).accuracy


def test_an_audit_finds_a_rate_for_inputs_of_any_scale():
    train = fp.data.Digits().load().train
    spec = {"rounds": 40, "audit": QUICK | {"rules": "median", "attacks": "noise"}}
    small, large = (fp.audit(spec | {"data": (train.x * scale, train.y)}) for scale in (1, 4000))
    assert small.picked_rate >= 0.3 and large.picked_rate <= 1e-4 and min(small.baseline, large.baseline) > 0.8
    assert large.spec["training"]["lr"] == large.picked_rate


def test_the_breakdown_point_starts_from_the_worst_site(sites):
    plan = {"rules": "mean", "attacks": "label-flip", "seeds": 1}
    assert fp.audit({"data": sites, "rounds": 20, "training": {"lr": 0.5}, "audit": plan}).ranking[0].breakdown == 1 / 4


def test_a_probe_that_fails_leaves_the_breakdown_point_unknown(small):
    def timid(updates, attackers):
        assert attackers <= 3
        return updates.mean(dim=0)

    assert fp.audit(small | {"audit": {"rules": "mean", "attacks": timid, "seeds": 1}}).ranking[0].breakdown is None


def test_sybils_can_be_audited_alone(small):
    result = fp.audit(
        small | {"audit": QUICK | {"rules": "mean", "attacks": {"name": "mpaf", "clients": 0, "sybils": 2}}}
    )
    assert result.runs[1].outcome.attackers == [15, 16] and "Sybils attack beside" in repr(result)
