import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fedproof as fp
from fedproof.core.keys import Key
from fedproof.data import IID, Dirichlet, Holdout, LabelGroups, Shards
from fedproof.data.dataset import Classes, Dataset, Examples

PARTITIONS = st.one_of(
    st.just(IID()),
    st.builds(Dirichlet, alpha=st.sampled_from([1e-300, 1e-6, 0.01, 1, 1e6, 1e300])),
    st.builds(LabelGroups, bias=st.sampled_from([0, 0.5, 1])),
    st.builds(Shards, per_client=st.integers(1, 500)),
)
LABELS = np.arange(20_000) % 10


def dataset(labels, classes=10):
    examples = Examples(torch.zeros(len(labels), 1), torch.tensor(labels))
    return Dataset(examples, examples, Classes(map(str, range(classes))))


def class_counts(partition):
    holdings = partition.divide(dataset(LABELS), np.arange(len(LABELS)), Key(0))
    return np.array([np.bincount(LABELS[holdings[client]], minlength=10) for client in range(len(holdings))])


@given(PARTITIONS, st.integers(1, 60), st.integers(0, 200), st.integers(2, 12), st.integers(0, 99))
def test_each_example_has_one_client_and_each_client_an_example(partition, clients, spare, classes, seed):
    rows = np.arange(clients + spare) * 2
    labels = np.random.default_rng(seed).integers(classes, size=2 * len(rows))
    holdings = partition.but(clients=clients).divide(dataset(labels, classes), rows, Key(seed))
    assert sorted(np.concatenate([holdings[client] for client in range(clients)])) == list(rows)
    assert holdings.sizes.min() >= 1


def test_label_groups_give_each_group_its_bias():
    counts = class_counts(LabelGroups(clients=30, bias=0.5))
    assert counts.max(axis=1).sum() / counts.sum() == pytest.approx(0.5, abs=0.015)
    assert (np.bincount(counts.argmax(axis=1)) == 3).all()


@pytest.mark.parametrize("alpha", [0.3, 5])
def test_dirichlet_shares_have_the_dirichlet_variance(alpha):
    shares = class_counts(Dirichlet(clients=100, alpha=alpha)) / 2000
    assert shares.var() == pytest.approx(0.01 * 0.99 / (100 * alpha + 1), rel=0.25)


def test_shards_limit_the_classes_of_a_client():
    assert (class_counts(Shards(clients=20)) > 0).sum(axis=1).max() == 2


def test_the_trusted_set_has_its_bias_and_belongs_to_nobody_else():
    split = Holdout(bias=0.55).split(dataset(LABELS), Key(0))
    assert list(np.bincount(LABELS[split.trusted])) == [5, 55, 5, 5, 5, 5, 5, 5, 5, 5]
    assert sorted([*split.trusted, *split.validation, *split.clients]) == list(range(len(LABELS)))


def test_clients_smaller_than_a_batch_learn(small):
    assert fp.run(small | {"partition": {"name": "dirichlet", "clients": 600, "alpha": 0.01}}).accuracy > 0.85
