"""Tables and arrays, as people save them."""

import csv

import duckdb
import numpy as np
import openpyxl
import pytest
import torch

import fedproof as fp
from fedproof.core.keys import Key
from fedproof.data import NPZ, Holdout, Table

HEADER = ["Age", "BMI", "Sex", "Site", "Outcome"]
_random = np.random.default_rng(0)
ROWS = [
    [20 + i, "" if i % 9 == 0 else round(_random.normal(25, 4), 1), "fm"[i % 2], ["Bern", "Lyon"][i % 3 > 0],
     "ill" if i > 30 else "well"]
    for i in range(60)
]  # fmt: skip


def text(rows=ROWS, header=HEADER, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [header, *rows] if row)


def load(path, content=None, **keys):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Table(**{"path": path, "label": "outcome", "client": "site"} | keys).load()


def assert_same(found, expected):
    for part in ("train", "test"):
        torch.testing.assert_close(vars(getattr(found, part)), vars(getattr(expected, part)))
    assert (found.sites.train == expected.sites.train).all()


@pytest.fixture
def clean(tmp_path):
    return load(tmp_path / "clean.csv", text())


def test_encoders_are_fitted_on_the_training_rows_alone(clean):
    assert (clean.classes, clean.sites.ids) == (("ill", "well"), ("Bern", "Lyon"))
    assert clean.encoder.features == ["Age", "BMI", "Sex = f", "Sex = m"]
    age = clean.encoder.columns[0]
    train, test = ((part.x[:, 0] * age.scale + age.mean).round().numpy() for part in (clean.train, clean.test))
    assert sorted([*train, *test]) == list(range(20, 80))
    assert (age.mean, age.scale) == pytest.approx((train.mean(), train.std()))
    assert age.mean != pytest.approx(49.5)
    assert (clean.train.x[(train - 20) % 9 == 0, 1] == 0).all()
    assert np.bincount(clean.sites.test).tolist() == [4, 8]


SAVED = {
    "semicolons and decimal commas": text(separator=";").replace(".", ","),
    "tabs": text(separator="\t"),
    "title, empty rows and Windows": "\ufeffWard 3, spring\n\n" + text().replace("\n", "\r\n,,,,\r\n"),
    "letter case and spaces": text(separator=" , ")
    .replace("ill", "ILL", 5)
    .replace("Age", "AGE")
    .replace("m ,", "M ,", 3),
    "missing markers": text().replace(",,", ",NA,", 2).replace(",,", ",?,"),
    "joined files": text(ROWS[:30]) + text(ROWS[30:]),
    "pandas index": text([[i, *row] for i, row in enumerate(ROWS)], ["Unnamed: 0", *HEADER]),
    "index column": text([[i, *row] for i, row in enumerate(ROWS)], ["", *HEADER]),
    "columns in another order": text([row[::-1] for row in ROWS], HEADER[::-1]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(tmp_path, clean, form):
    assert_same(load(tmp_path / "saved.csv", SAVED[form]), clean)


def test_other_formats(tmp_path, clean):
    duckdb.read_csv(str(tmp_path / "clean.csv")).write_parquet(str(tmp_path / "t.parquet"))
    book = openpyxl.Workbook()
    sheet = book.create_sheet("data")
    for row in [["A title"], [], HEADER, *ROWS]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert_same(load(tmp_path / "t.parquet"), clean)
    assert_same(load(tmp_path / "t.xlsx"), clean)
    assert_same(load(tmp_path / "t.data", text(header=[]), columns=HEADER), clean)
    assert_same(load(tmp_path / "t.txt", text().encode("utf-16"), encoding="utf-16"), clean)


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (text(), {"label": "outcom"}, "did you mean 'Outcome'"),
        (text(header=[]), {}, "give `columns`"),
        (text().replace("\n22,", "\n<5,"), {}, "row 4, column 'Age': '<5' is not a number"),
        (text().replace("well", "", 1), {}, "row 2, column 'Outcome': it is missing"),
        (text().replace("well", "well,7", 1), {}, "row 2: '7' is in a column that has no name"),
        (text([[f"P{row[0]}", *row[1:]] for row in ROWS]), {}, "look like ids"),
        (text([[f"{row[0]},000", 1, *row[2:]] for row in ROWS], separator=";"), {}, "may be 20000 or 20"),
        (text(), {"classes": {"sick": "ill"}}, "'well' is in none of `classes`"),
        (text().replace("Bern", "Zürich").encode("cp1252"), {}, "not utf-8 text"),
        (text([[row[0], "<5" if row[0] < 60 else row[0], *row[2:]] for row in ROWS]), {}, "'<5' is not a number"),
        (text([[*row[:4], row[0] / 7] for row in ROWS]), {}, "holds measurements"),
        ("", {}, "is empty"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, content, keys, message):
    with pytest.raises(fp.InputError, match=message):
        load(tmp_path / "bad.csv", content, **keys)


def test_a_group_stays_on_one_side_of_the_test_and_validation_splits(tmp_path):
    rows = [[i // 4, *row[1:], f"p{i // 4}"] for i, row in enumerate(ROWS)]
    data = load(tmp_path / "t.csv", text(rows, [*HEADER, "patient"]), group="patient")
    train, split = data.train.x[:, 0], Holdout(trusted=5, validation=10).split(data, Key(0))
    assert len(data.test) == 12 and not set(train.tolist()) & set(data.test.x[:, 0].tolist())
    assert len(split.validation) == 8 and not set(train[split.validation].tolist()) & set(train[split.clients].tolist())


def test_a_file_for_each_site_with_test_and_trusted_files(cli, tmp_path):
    for name, rows in {
        "site.north": ROWS[:48:2],
        "site.south": ROWS[1:48:2],
        "t": ROWS[48:],
        "root": ROWS[27:35],
    }.items():
        (tmp_path / f"{name}.csv").write_text(text(rows))
    keys = 'name = "table", path = "site.*.csv", label = "Outcome", drop = "Site", test = "t.csv", trusted = "root.csv"'
    attack = '{ name = "noise", clients = ["south"] }'
    (tmp_path / "s.toml").write_text(f'data = {{ {keys} }}\nrule = "fltrust"\nattacks = {attack}')
    result = cli("run", "s.toml", "--json", "--out", "out").json
    assert (result["names"], result["attackers"], sum(result["class_totals"])) == (["north", "south"], ["south"], 12)

    (tmp_path / "new.csv").write_text("sex;bmi;age\nF;;21\nx;30,5;95\n")
    assert cli("predict", "out", "new.csv").out.split() == ["well", "ill"]
    with pytest.raises(fp.InputError, match="must be a table file"):
        fp.load("out").predict([[21, 25, 1, 0]])
    assert next(csv.DictReader((tmp_path / "out/metrics.csv").read_text().splitlines()))["clients"] == "2"


def test_npz_clients_keep_their_ids_and_an_edit_is_seen(tmp_path):
    x = np.random.default_rng(0).standard_normal((300, 4))
    for sign in (1, -1):
        np.savez(tmp_path / "d.npz", x=x, y=sign * x[:, 0] > 0, client=np.arange(300) % 3 * 10 + 5)
        result = fp.run({"data": NPZ(path=tmp_path / "d.npz"), "partition": "natural"}, out=tmp_path / "out")
        assert result.names == [5, 15, 25] and min(result.client_accuracy) > 0.8
        assert result.predict([[3.0, 0, 0, 0]]) == [str(sign > 0)]
    np.savez(tmp_path / "d.npz", x=x, labels=x[:, 0] > 0)
    with pytest.raises(fp.InputError, match="named x and y, but it holds x, labels"):
        NPZ(path=tmp_path / "d.npz").load()
