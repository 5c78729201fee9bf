import numpy as np
import pytest
import torch

import fedproof as fp
from fedproof.runs.setup import set_up


def own_data(spec, client):
    """A client's training, validation and test examples."""
    population = set_up(fp.Experiment(**spec)).population
    held = [
        part.examples.take(np.flatnonzero(part.owners == client)) for part in (population.validation, population.test)
    ]
    return [population.train.take(population.holdings[client]), *held]


@pytest.mark.parametrize(
    ("shift", "expected"),
    [
        ({"name": "affine", "gain": 1.5, "offset": 2}, lambda x: 1.5 * x + 2),
        ({"name": "contrast", "factor": 0.25}, lambda x: x / 4 + 0.75 * x.mean(dim=(2, 3), keepdim=True)),
        ({"name": "rotation", "degrees": 90}, lambda x: x.rot90(1, (2, 3))),
    ],
)
def test_a_shift_changes_all_of_its_clients_data_and_nobody_elses(small, shift, expected):
    spec = small | {"shifts": shift | {"clients": [2]}}
    for client, change in [(2, expected), (3, lambda x: x)]:
        for shifted, plain in zip(own_data(spec, client), own_data(small, client), strict=True):
            assert len(plain)
            torch.testing.assert_close(shifted.x, change(plain.x))


def test_noise_and_a_moved_boundary(small):
    small |= {"partition": {"clients": 1}}
    shifts = [{"name": "noise", "clients": [0]}, {"name": "boundary", "classes": [3, 8], "clients": [0]}]
    plain, (noisy, relabelled) = own_data(small, 0)[0], (own_data(small | {"shifts": shift}, 0)[0] for shift in shifts)
    assert (noisy.x - plain.x).std() == pytest.approx(0.3, rel=0.02)
    moved, threes, eight = relabelled.y != plain.y, plain.y == 3, plain.x[plain.y == 8].mean(dim=0)
    assert (relabelled.y[moved] == 8).all() and moved.sum() / threes.sum() == pytest.approx(0.3, abs=0.06)
    gaps = (plain.x - eight).flatten(1).norm(dim=1)
    assert gaps[moved].mean() < gaps[threes & ~moved].mean()


def test_a_clients_test_examples_have_its_own_mix_of_classes(small):
    train, _, test = own_data(small | {"partition": {"name": "shards", "clients": 5}}, 1)
    assert set(test.y.tolist()) <= set(train.y.tolist()) and len(test) == pytest.approx(72, abs=8)
