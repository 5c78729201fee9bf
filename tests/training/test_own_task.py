"""Users' own losses, metrics, binary models and data sets."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from torch import nn

import fedproof as fp

X = torch.randn(1500, 5, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] + X[:, 1] * X[:, 2] > 1.5).long()  # about one in eight
SITES = [(X[a : a + 300], Y[a : a + 300]) for a in range(0, 1200, 300)]
DATA = {"train": SITES, "test": (X[1200:], Y[1200:])}


def focal(scores, labels, gamma=2):
    losses = nn.functional.cross_entropy(scores, labels, reduction="none")
    return ((1 - (-losses).exp()) ** gamma * losses).mean()


def binary(scores, labels, **options):
    return nn.BCEWithLogitsLoss(**options)(scores.view(-1), labels.float())


def assert_trains_like_torch(module, training, step, rounds=2):
    """Whole clients are one batch, so that torch can follow without knowing the draws."""
    spec = {"data": DATA, "model": module, "rounds": rounds, "holdout": {"trusted": 0, "validation": 0}}
    found = fp.run(spec | {"training": {"lr": 0.3, "batch": 300, "steps": 2} | training})
    server, notes = copy.deepcopy(module), [{} for _ in SITES]
    for _ in range(rounds):
        clients = [copy.deepcopy(server) for _ in SITES]
        for client, site, own in zip(clients * 2, SITES * 2, notes * 2, strict=True):
            for parameter, change in zip(client.parameters(), step(client, server, *site, own), strict=True):
                parameter.data -= 0.3 * change
        server.load_state_dict({key: sum(c.state_dict()[key] for c in clients) / 4 for key in server.state_dict()})
    torch.testing.assert_close(found.state_dict, dict(server.state_dict()))
    return found


def gradients(loss):
    return lambda client, server, x, y, notes: torch.autograd.grad(loss(client(x), y), list(client.parameters()))


@pytest.mark.parametrize(
    ("outputs", "given", "loss"),
    [
        (2, {"class_weights": [1, 5]}, nn.CrossEntropyLoss(torch.tensor([1.0, 5]))),
        (2, {"class_weights": "balanced"}, nn.CrossEntropyLoss(1 / Y[:1200].bincount())),
        (2, {"name": focal, "gamma": 1}, lambda *pair: focal(*pair, 1)),
        (2, nn.MultiMarginLoss(), nn.MultiMarginLoss()),
        (1, "cross-entropy", binary),
        (
            1,
            nn.BCEWithLogitsLoss(pos_weight=torch.tensor(4.0)),
            lambda *pair: binary(*pair, pos_weight=torch.tensor(4)),
        ),
    ],
)
def test_a_loss_trains_as_in_torch(path, outputs, given, loss):
    module = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, outputs))
    assert_trains_like_torch(module, {"loss": given}, gradients(loss))


def test_fedprox_and_client_momentum_follow_their_papers():
    module, plain = nn.Linear(5, 2), gradients(nn.functional.cross_entropy)

    def proximal(client, server, *rest):
        pairs = zip(client.parameters(), server.parameters(), strict=True)
        return [
            slope + 0.7 * (now - then) for slope, (now, then) in zip(plain(client, server, *rest), pairs, strict=True)
        ]

    def averaged(client, server, x, y, notes):
        slopes = plain(client, server, x, y, notes)
        notes["m"] = [0.9 * old + 0.1 * new for old, new in zip(notes.get("m", [0, 0]), slopes, strict=True)]
        return notes["m"]

    assert_trains_like_torch(module, {"proximal": 0.7}, proximal)
    assert_trains_like_torch(module, {"optimizer": "ema", "momentum": 0.9}, averaged)


def test_a_squeezed_logit_works_and_a_sigmoid_is_refused():
    module = nn.Sequential(nn.Linear(5, 1), nn.Flatten(0))
    result = assert_trains_like_torch(module, {}, gradients(binary))
    module.load_state_dict(result.state_dict)
    assert (result.metric, result.score) == (
        "AUROC",
        pytest.approx(metrics.roc_auc_score(Y[1200:], module(X[1200:]).detach())),
    )
    with pytest.raises(fp.InputError, match="remove the sigmoid"):
        fp.run({"data": DATA, "model": nn.Sequential(nn.Linear(5, 1), nn.Sigmoid())})


@given(st.integers(0, 10**6))
def test_metrics_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    scores, labels = (
        random.integers(4, size=(40, 2)).astype(np.float32),
        random.permutation(40) < random.integers(1, 39),
    )
    assert fp.training.AUROC().of(scores, 1 * labels) == pytest.approx(metrics.roc_auc_score(labels, np.diff(scores)))
    expected = metrics.balanced_accuracy_score(labels, scores.argmax(axis=1))
    assert fp.training.BalancedAccuracy().of(scores, 1 * labels) == pytest.approx(expected)


@pytest.mark.parametrize(("metric", "name"), [(None, "AUROC"), (metrics.f1_score, "f1_score")])
def test_an_imbalanced_audit_says_what_it_ranks_by_and_names_the_worst_site(metric, name):
    plan = {"rules": ["mean", "median"], "attacks": {"name": "sign-flip", "scale": 9}, "seeds": 1, "breakdown": False}
    spec = {
        "data": dict(zip("abcd", SITES, strict=True)),
        "rounds": 60,
        "training": {"lr": 0.5},
        "evaluation": {"metric": metric},
    }
    result = fp.audit(spec | {"audit": plan})
    assert (result.metric, result.recommended) == (name, "median") and f"Test {name}" in repr(result)
    clean = fp.run(spec | {"rule": "median"})
    assert result.ranking[0].clean == clean.score != clean.accuracy
    assert result.ranking[0].worst_site.score <= min(clean.client_score) and "worst site" in repr(result)


class Pets(torch.utils.data.Dataset):
    classes = ("cat", "unseen", "dog")

    def __len__(self):
        return 600

    def __getitem__(self, index):
        return X[index], 2 * int(X[index, 0] > 0)


def test_a_list_of_data_sets_are_the_clients_and_keep_their_class_names():
    parts = [torch.utils.data.Subset(Pets(), range(a, b)) for a, b in [(0, 100), (100, 600)]]
    result = fp.run({"data": parts, "model": nn.Linear(5, 3), "rounds": 40})
    assert (result.clients, result.classes) == (2, list(Pets.classes))
    assert result.class_accuracy[1] is None and result.accuracy > 0.85


def test_a_one_logit_model_is_diagnosed_and_predicts():
    sites = {name: (X[n::6], (X[n::6, 0] > 0).long()) for n, name in enumerate("abcdef")}
    spec = {"data": sites, "model": lambda: nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 1)), "rounds": 40}
    result = fp.diagnose(spec | {"training": {"lr": 0.5}, "attacks": {"name": "label-flip", "clients": ["c"]}})
    assert [client.verdict for client in result.clients] == ["ok", "ok", "suspect", "ok", "ok", "ok"]
    assert result.predict(torch.eye(5)[:1] * torch.tensor([[-4.0], [4]])) == ["0", "1"]


def test_a_loss_is_no_metric():
    with pytest.raises(fp.InputError, match="more is better"):
        fp.run({"data": DATA, "evaluation": {"metric": metrics.log_loss}})
