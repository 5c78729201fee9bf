import os
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import absent

import fedproof as fp
from fedproof.data import Examples
from fedproof.forensics import CORAL, LocationScale, Quantile
from fedproof.forensics.maps import mapped
from fedproof.runs.setup import set_up

EXAMPLES = Path(__file__).parents[2] / "examples"
SHIFTED = tomllib.loads((EXAMPLES / "shifted-hospital.toml").read_text())
PLAIN = SHIFTED | {"shifts": []}


def test_a_shifted_site_wins_back_its_loss():
    rows = []
    for seed in range(20):
        result = fp.harmonize(SHIFTED | {"seed": seed, "evaluation": {"every": 100}})
        assert [party.divergent for party in result.clients] == [False, False, False, True]
        rows.append(
            [fp.run(PLAIN | {"seed": seed}).client_accuracy[3], result.clients[3].before, result.clients[3].after]
        )
    unshifted, before, after = np.mean(rows, axis=0)
    assert unshifted - before > 0.05 and after - before >= 0.8 * (unshifted - before)


@pytest.mark.parametrize(
    "partition", [{"name": "iid"}, {"name": "dirichlet", "alpha": 0.3}, {"name": "label-groups", "bias": 0.9}]
)
@pytest.mark.parametrize("seed", range(2))
def test_without_a_shift_nothing_changes(partition, seed):
    result = fp.harmonize(PLAIN | {"seed": seed, "partition": partition | {"clients": 4}})
    assert all(not party.divergent and party.before == party.after for party in result.clients)


def test_the_saved_map_serves_new_rows(cli):
    found = cli("harmonize", EXAMPLES / "shifted-hospital.toml", "--out", "out", "--json").json
    test = set_up(fp.Experiment(**SHIFTED)).population.test
    own = test.examples.take(np.flatnonzero(test.owners == 3))
    np.savez("rows.npz", x=own.x.numpy())
    labels = np.array(["malignant", "benign"])[own.y]
    accuracy = {c: np.mean(cli("predict", "out", "rows.npz", "--client", c).out.split() == labels) for c in (3, 0)}
    assert accuracy[3] == pytest.approx(found["clients"][3]["after"]) and accuracy[0] < 0.7
    assert "say whose rows" in cli("predict", "out", "rows.npz").err
    assert cli("run", "out/spec.toml", "--json").json["accuracy"] == found["after"]


MIXING = torch.tensor([[2.0, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 0.5]])


@pytest.mark.parametrize(
    ("method", "distort"),
    [
        (LocationScale, lambda x: x * torch.tensor([3, 1, 0.5]) + torch.tensor([2, -1, 0])),
        (CORAL, lambda x: x @ MIXING + 1),
        (Quantile, lambda x: x.exp()),
    ],
)
def test_a_map_undoes_its_kind_of_distortion_despite_label_skew(method, distort):
    def party(prevalence, seed):
        random = torch.Generator().manual_seed(seed)
        y = (torch.rand(20_000, generator=random) < prevalence).long()
        return Examples(torch.randn(20_000, 3, generator=random) + y[:, None], y)

    own = party(0.8, 0)
    fitted = method(clients=[0]).fit(Examples(distort(own.x), own.y), [party(0.2, 1), party(0.4, 2)], 2)
    restored = mapped(fitted, distort(own.x))
    if method is CORAL:  # which restores the covariance, up to a rotation
        torch.testing.assert_close(restored.T.cov(), own.x.T.cov(), atol=0.06, rtol=0)
        torch.testing.assert_close(restored.mean(dim=0), own.x.mean(dim=0), atol=0.04, rtol=0)
    else:
        assert (restored - own.x).abs().median() < 0.05


def test_a_small_site_is_shrunk_towards_its_common_offset():
    x = torch.randn(5012, 40, generator=torch.Generator().manual_seed(0))
    y = torch.arange(5012) % 2
    fitted = LocationScale(clients=[0]).fit(Examples(x[:12] + 2, y[:12]), [Examples(x[12:], y[12:])], 2)
    assert np.abs(fitted["centre"] - 2).mean() < 0.7 * x[:12].mean(dim=0).abs().mean()


def test_the_four_real_hospitals():
    folder = Path(os.environ.get("FEDPROOF_DATA", "")) / "heart-disease"
    if not folder.is_dir():
        absent("the UCI Heart Disease files are not under $FEDPROOF_DATA")
    spec = tomllib.loads((EXAMPLES / "heart-disease.toml").read_text())
    spec["data"]["path"] = folder / "processed.*.data"
    parties = {party.id: party for party in fp.harmonize(spec).clients}
    assert list(parties) == ["cleveland", "hungarian", "switzerland", "va"]
    assert parties["switzerland"].reason.startswith("cholesterol is 0 in every row")
