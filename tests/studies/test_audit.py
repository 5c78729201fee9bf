import tomllib
from pathlib import Path
from statistics import fmean, stdev

import pytest

import fedproof as fp
from fedproof.studies import workers

EXAMPLES = Path(__file__).parents[2] / "examples"


def cells(result):
    return {(cell.rule, cell.attack): cell for cell in result.cells}


def test_a_cell_is_the_mean_of_the_same_runs_made_alone(small):
    plan = {"rules": ["mean", ["clip", "krum"]], "attacks": ["fang-krum"], "attackers": 4, "seeds": 2}
    cell = cells(fp.audit(small | {"audit": plan}))["clip+krum", "fang-krum"]
    alone = small | {"rule": ["clip", {"name": "krum", "f": 4}], "attacks": {"name": "fang-krum", "clients": 4}}
    accuracies = [fp.run(alone | {"seed": seed}).accuracy for seed in (0, 1)]
    assert (cell.accuracy, cell.spread) == (fmean(accuracies), stdev(accuracies))


def test_the_recommendation_is_the_best_worst_case_without_trusted_data(small):
    plan = {"rules": ["krum", "fltrust", "median"], "attacks": ["fang-krum", "fang-trim"], "attackers": 5}
    result = fp.audit(small | {"audit": plan})
    worst = {rule: min(cell.accuracy for cell in result.cells if cell.rule == rule) for rule in plan["rules"]}
    assert worst["fltrust"] > worst["median"] > worst["krum"]
    assert (result.recommended, result.recommended_with_trusted_data) == ("median", "fltrust")
    assert result.baseline == fmean(fp.run(small | {"seed": seed}).accuracy for seed in range(3))


def test_what_does_not_apply_is_marked_and_the_rest_goes_on(small):
    plan = {"rules": ["bulyan", "median"], "attacks": ["alie", "sign-flip"], "attackers": 2, "seeds": 1}
    result = fp.audit(small | {"partition": {"clients": 10}, "audit": plan})
    found = cells(result)
    assert found["median", "alie"].accuracy is None and "z = 0" in found["median", "alie"].reason
    assert found["bulyan", "none"].accuracy is None and "n >= 4f + 3" in found["bulyan", "none"].reason
    assert [standing.rule for standing in result.ranking] == [result.recommended] == ["median"]


def test_nothing_is_recommended_if_the_baseline_did_not_learn(small):
    result = fp.audit(small | {"training": {"lr": 1e-7}, "audit": {"rules": "median", "attacks": "noise"}})
    assert result.recommended is None
    assert "baseline did not learn" in repr(result)


def test_runs_side_by_side_give_the_same_numbers(small, monkeypatch):
    spec = small | {"audit": {"rules": ["mean", "krum"], "attacks": ["gaussian", "fang-trim"]}}
    monkeypatch.setattr(workers, "START_SECONDS", float("inf"))
    alone = fp.audit(spec)
    monkeypatch.setattr(workers, "START_SECONDS", -1e9)
    assert [run.outcome for run in fp.audit(spec).runs] == [run.outcome for run in alone.runs]


def test_the_demo(cli):
    found = cli("audit", "--json", "--set", "audit.seeds=1").json
    table = {(cell["rule"], cell["attack"]): cell["accuracy"] for cell in found["cells"]}
    assert len({rule for rule, _ in table}) >= 6 and len({attack for _, attack in table} - {"none"}) >= 5
    assert table["mean", "none"] > 0.9 and table["krum", "fang-krum"] < 0.5
    assert found["recommended"] not in (None, "mean", "krum", "fltrust")


@pytest.mark.parametrize(
    ("rule", "attack", "least"),
    [("krum", "fang-krum", 0.65), ("trimmed-mean", "fang-trim", 0.40), ("median", "fang-trim", 0.25)],
)
def test_fangs_table(mnist, rule, attack, least):
    spec = tomllib.loads((EXAMPLES / "fang-mnist.toml").read_text())
    spec["audit"] |= {"rules": [rule, "fltrust"], "attacks": attack, "seeds": 1, "breakdown": False}
    error = {key: 1 - cell.accuracy for key, cell in cells(fp.audit(spec)).items()}
    assert error[rule, "none"] <= 0.15
    assert error[rule, attack] >= least
    assert error["fltrust", attack] <= 0.14
