import csv
import tomllib
from itertools import product
from pathlib import Path
from statistics import fmean

import pytest

import fedproof as fp
from fedproof.reproductions.plan import NAMES, SETUPS, Plan
from fedproof.runs.spec import changed

DIGITS = {"data": "digits", "device": "cpu"}
TINY = DIGITS | {"rounds": 2, "model": "linear", "training.lr": 1.0}
MINIATURES = {
    "ucm": DIGITS | {"model": "linear", "training.lr": 0.05},
    "fang": TINY | {"partition.size": None},
    "fltrust": TINY,
    "ensemble": TINY | {"training.augment": None},
    "network": TINY | {"rounds": 70, "partition.size": None, "training.epochs": 1},
    "p2p": TINY | {"partition.size": 10},
    "fat": TINY | {"evaluation.examples": 20, "evaluation.steps": 2},
    "diversity": DIGITS | {"rounds": 5},
}


def cells(result):
    return {(table.name, cell.row, cell.column): cell for table in result.tables for cell in table.cells}


@pytest.mark.parametrize("name", NAMES)
def test_every_claim_is_tested_and_every_published_figure_has_one_of_ours_beside_it(name, tmp_path):
    result = fp.reproduce(name, seeds=1, changes=MINIATURES[name])
    assert result.findings and not result.untested and not result.failures
    published = tomllib.loads((SETUPS / name / "published.toml").read_text())
    assert result.citation == published.pop("citation")
    expected = {
        (table, row, column): value
        for table, rows in published.items()
        for row, columns in rows.items()
        for column, value in columns.items()
    }
    assert {place: cell.published for place, cell in cells(result).items() if cell.published is not None} == expected
    result.to_html(tmp_path / "report.html")
    assert result.findings[0].claim.split("'")[0] in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", NAMES)
def test_the_published_settings_are_valid_specs(name):
    for task in Plan.of(name).tasks("paper", [], None, {}):
        assert not task.differences
        axes = [
            [dict(zip(keys.split(", "), value, strict=True)) if ", " in keys else {keys: value} for value in values]
            for keys, values in task.spec.get("sweep", {}).items()
        ]
        for point in product(*axes):
            experiment = fp.Experiment(**changed(task.spec, {key: part[key] for part in point for key in part}))
        if isinstance(experiment.model, fp.models.ConvNet):
            assert experiment.model.build((1, 28, 28), 10)[-1].out_features == 10


def test_fangs_network_has_its_published_size():
    spec = tomllib.loads((SETUPS / "fang" / "mnist.toml").read_text())
    module = fp.Experiment(**spec).model.build((1, 28, 28), 10)
    assert sum(parameter.numel() for parameter in module.parameters()) == 266_060


def test_four_hospitals_from_the_command_line(cli, monkeypatch):
    monkeypatch.delenv("FEDPROOF_DATA", raising=False)
    found = cli("reproduce", "diversity", "--json").json
    assert [finding["holds"] for finding in found["findings"]] == [True] * 5
    assert found["reduced"] == {"alike": ["8 seeds instead of 20"], "shifted": ["8 seeds instead of 20"]}
    assert "there is no file" in found["left_out"]["heart-disease"] and not found["untested"]
    folder = Path("results/diversity-reproduce")
    assert cli("report", folder, "--json").json == found
    assert {"ours", "published"} < set(next(csv.DictReader((folder / "metrics.csv").open())))
    stored = {file: file.stat().st_mtime_ns for file in folder.glob("parts/*/runs/*/*")}
    assert stored and cli("reproduce", "diversity", "--only", "alike").status == 0
    assert stored == {file: file.stat().st_mtime_ns for file in folder.glob("parts/*/runs/*/*")}
    assert "parts/" in cli("diagnose", folder).err and cli("predict", folder, "rows.npz").status == 2


def test_a_copied_spec_gives_the_same_figures(cli):
    assert cli("reproduce", "fltrust", "--copy", "mine").status == 0
    changes = DIGITS | {"rounds": 10, "model": "linear", "training.lr": 1.0}
    spec = changed(tomllib.loads(Path("mine/table.toml").read_text()), changes)
    alone = {key: value for key, value in spec.items() if key != "sweep"} | {"rule": "krum", "attacks": "fang-krum"}
    error = fmean(1 - fp.run(alone | {"seed": seed}).accuracy for seed in (5, 6))
    result = fp.reproduce("fltrust", scale="paper", only="table", seeds=2, changes=changes | {"seed": 5})
    assert cells(result)["table", "krum", "fang-krum"].ours == pytest.approx(error)
    assert "rounds = 10 instead of 2000" in result.reduced["table"] and len(result.untested) == 2
    assert "already exists" in cli("reproduce", "fltrust", "--copy", "mine").err


def test_a_claim_follows_from_the_measured_figures():
    def krum_falls(rounds):
        changes = TINY | {"rounds": rounds, "sweep.rule": ["krum", "fltrust"]}
        result = fp.reproduce("fltrust", only="table", changes=changes)
        (finding,) = result.findings
        krum, trusting = (cells(result)["table", rule, "fang-krum"].ours for rule in ("krum", "fltrust"))
        assert finding.checks[0].measured == krum - trusting
        assert finding.holds == (krum - trusting >= (0.91 - 0.05) / 2)
        return finding.holds

    assert krum_falls(30) and not krum_falls(2)


def test_no_claim_holds_where_nothing_was_learned():
    result = fp.reproduce("fltrust", only="table", changes=TINY | {"training.lr": 1e-9})
    assert not result.findings and "learned" in result.left_out["table"]


def test_the_folder_repeats_it_and_a_paper_gets_the_changes_and_the_source(tmp_path):
    result = fp.reproduce("fltrust", only="table", seeds=2, changes=TINY | {"sweep.rule": ["mean"]}, out=tmp_path)
    assert cells(fp.reproduce(**tomllib.loads((tmp_path / "spec.toml").read_text()))) == cells(result)
    latex = fp.report(tmp_path, tmp_path / "tables.tex").read_text()
    assert all(words in latex for words in ("quick scale", "data = digits instead of mnist", "NDSS", r"$\pm$"))


def test_without_a_name_it_lists_the_studies(cli):
    assert cli("reproduce", "--json").json["fltrust"]["parts"] == ["table", "adaptive"]
    assert all(name in cli("reproduce").out for name in NAMES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fnag"], "did you mean 'fang'"),
        (["fang", "--only", "linaer"], "did you mean 'linear'"),
        (["fang", "--scale", "huge"], "quick"),
        (["fang", "--seeds", "0"], "seeds"),
        (["fltrust", "--only", "table", "--set", 'sweep={rule=["mean"]}'], "can only lose values"),
        (["fltrust", "--only", "table", "--set", 'sweep.rule=[{name="krum",f=1}]'], "can only lose values"),
        (["fltrust", "--copy", "mine", "--set", "rounds=5"], "edit the copies"),
        (["ucm", "--set", "rounds=1"], "in the part epochs"),
        (["diversity", "--set", "training.lr=-1"], "training.lr"),
    ],
)
def test_mistakes_are_named_before_any_training(cli, arguments, message):
    finished = cli("reproduce", *arguments)
    assert finished.status == 2 and message in finished.err and not Path("results").exists()
