import csv
from statistics import fmean

import pytest

import fedproof as fp


def test_linked_keys_vary_together_and_seeds_are_averaged(small, tmp_path):
    grid = {"seed": [0, 1], "training": {"lr": [0.1, 1.0]}, "attacks.clients, rule.f": [[2, 2], [5, 5], [9, 9]]}
    result = fp.sweep(small | {"rule": "trimmed-mean", "attacks": "sign-flip", "sweep": grid}, out=tmp_path)
    assert [tuple(row.settings.values()) for row in result.rows] == [(lr, f, f) for lr in (0.1, 1.0) for f in (2, 5, 9)]
    alone = small | {"rule": {"name": "trimmed-mean", "f": 5}, "attacks": {"name": "sign-flip", "clients": 5}}
    expected = fmean(fp.run(alone | {"seed": seed}).accuracy for seed in (0, 1))
    rows = list(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert float(rows[4]["accuracy"]) == result.rows[4].accuracy == expected
    assert (rows[5]["status"], rows[5]["accuracy"]) == ("not applicable", "")


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (None, r"add a \[sweep\] table"),
        ({"trainig.lr": [1]}, "did you mean 'training'"),
        ({"training.lr": 0.1}, "list of values"),
        ({"rounds, seed": [[1, 2], [3]]}, "links 2 keys"),
        ({"seed": range(1000), "rounds": range(1, 1000)}, "more than the limit"),
    ],
)
def test_mistakes_are_named(small, grid, message):
    with pytest.raises(fp.InputError, match=message):
        fp.sweep(small | {"sweep": grid})
