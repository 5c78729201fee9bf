"""Whole runs against a federation written in plain PyTorch."""

import copy
import random
import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fedproof as fp
from fedproof.runs.setup import set_up


def plain_federation(spec, ids, local, central, steps, keep, rates):
    """Batches hold all of a client's data here, so no random order plays a part."""
    setup = set_up(fp.Experiment(**spec))
    server, holdings, train = setup.module.double(), setup.federation.clients.holdings, setup.population.train
    clients = [copy.deepcopy(server).train() for _ in range(len(holdings))]
    optimizers, server_optimizer = {}, central(server.parameters())
    for chosen, rate in zip(ids, rates, strict=True):
        server.zero_grad()
        for i in chosen:
            client, data = clients[i], train.take(holdings[i])
            client.load_state_dict(server.state_dict())
            if not (keep and i in optimizers):
                optimizers[i] = local(client.parameters())
            optimizers[i].param_groups[0]["lr"] = rate
            for _ in range(steps):
                client.zero_grad()
                F.cross_entropy(client(data.x.double()), data.y).backward()
                optimizers[i].step()
            for shared, own in zip(server.parameters(), client.parameters(), strict=True):
                change = (shared - own).detach() * len(data) / holdings.sizes[chosen].sum()
                shared.grad = change if shared.grad is None else shared.grad + change
        server_optimizer.step()
    return server


SGD, ADAM = torch.optim.SGD, torch.optim.Adam
CASES = {  # training, topology, the clients' optimiser, the server's, and the rate of each round
    "fedsgd": ({}, {}, SGD, lambda p: SGD(p, 1), [0.1] * 4),
    "epochs": ({"epochs": 3}, {"per_round": 2, "server_lr": 0.5}, SGD, lambda p: SGD(p, 0.5), [0.1] * 4),
    "momentum kept": (
        {"momentum": 0.9, "weight_decay": 0.1},
        {"per_round": 3},
        lambda p: SGD(p, momentum=0.9, weight_decay=0.1),
        lambda p: SGD(p, 1),
        [0.1] * 4,
    ),
    "momentum reset": (
        {"momentum": 0.9, "steps": 2, "state": "reset", "schedule": {"name": "step", "after": [1, 3], "factor": 0.5}},
        {"server_momentum": 0.5},
        lambda p: SGD(p, momentum=0.9),
        lambda p: SGD(p, 1, momentum=0.5),
        [0.1, 0.05, 0.05, 0.025],
    ),
    "adam": ({"optimizer": "adam", "steps": 2}, {"per_round": 3}, ADAM, lambda p: SGD(p, 1), [0.001] * 4),
    "server adam": (
        {"schedule": "cosine"},
        {"server_optimizer": "adam"},
        SGD,
        lambda p: ADAM(p, 0.01),
        [0.1, 0.08535534, 0.05, 0.01464466],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_training_equals_plain_pytorch(path, case):
    training, topology, local, central, rates = CASES[case]
    spec = {
        "data": "breast-cancer", "model": {"name": "mlp", "hidden": 7}, "rounds": 4, "topology": topology,
        "partition": {"name": "dirichlet", "clients": 5}, "training": training | {"batch": 1000}, "device": "cpu",
    }  # fmt: skip
    result = fp.run(spec)
    steps, keep = training.get("steps") or training.get("epochs") or 1, training.get("state") != "reset"
    expected = plain_federation(spec, result.runs[0].evidence()["ids"], local, central, steps, keep, rates)
    torch.testing.assert_close(result.state_dict, expected.float().state_dict(), atol=2e-5, rtol=1e-4)


class Spy(nn.Linear):
    batches = []  # noqa: RUF012

    def forward(self, x):
        if self.training and not x.sum().isnan() and torch.is_grad_enabled():
            Spy.batches.append(x[:, 0].tolist())
        return super().forward(x)


def test_an_epoch_visits_each_example_once_and_ends_with_a_short_batch():
    x, y = np.arange(23.0)[:, None], np.arange(23) % 2
    spec = {"data": {"name": (x, y), "test": (x, y)}, "holdout": {"trusted": 0, "validation": 0}, "rounds": 1}
    fp.run(spec | {"model": Spy(1, 2), "partition": {"clients": 1}, "training": {"epochs": 2, "batch": 10}})
    first, second = Spy.batches[-6:-3], Spy.batches[-3:]
    assert [len(batch) for batch in first + second] == [10, 10, 3] * 2
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(range(23))
    assert first != second


MODELS = {
    "tuned": lambda: fp.models.CNN().build((1, 8, 8), 10),
    "loop": lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 9), nn.BatchNorm1d(9), nn.Dropout(), nn.Linear(9, 10)),
}


@pytest.mark.parametrize("engine", MODELS)
def test_a_seed_gives_the_same_bits_on_any_threads_and_leaves_no_trace(small, engine):
    spec = small | {"model": MODELS[engine], "rounds": 4, "rule": "multi-krum", "attacks": "gaussian"}
    spec |= {"training": {"epochs": 1, "batch": 7}, "partition": {"name": "dirichlet", "clients": 15}}

    def surroundings():
        return (
            torch.get_num_threads(),
            torch.get_rng_state().tolist(),
            random.getstate(),
            np.random.get_state()[1].tolist(),
        )

    usual, results = torch.get_num_threads(), []
    for threads in (1, 3, usual):
        torch.set_num_threads(threads)
        before = surroundings()
        results.append(fp.run(spec))
        assert surroundings() == before
    assert results[0].engine == engine
    for other in results[1:]:
        torch.testing.assert_close(other.state_dict, results[0].state_dict, rtol=0, atol=0)
    assert fp.run(spec | {"seed": 1}).loss != results[0].loss


def test_a_rows_place_says_nothing_about_its_client(small):
    ids = fp.run(small).runs[0].evidence()["ids"]
    assert (np.sort(ids) == np.arange(15)).all()
    assert len(set(ids[:, 0])) > 8


def test_non_finite_updates_are_dropped_and_counted(small):
    result = fp.run(small | {"attacks": {"name": "non-finite", "clients": 3, "rounds": [1, 10]}})
    assert (result.status, result.updates_dropped) == ("finished", 30)
    assert result.accuracy > 0.85


def test_too_few_updates_leave_the_model_as_it_was(small):
    result = fp.run(small | {"rule": "krum", "attacks": {"name": "non-finite", "clients": 11}})
    assert (result.rounds_skipped, result.rounds_over_f, result.f) == (30, 30, 3)
    assert result.loss == result.curve[0].loss


def test_a_run_that_diverges_is_a_result(small):
    result = fp.run(small | {"model": "mlp", "training": {"lr": 1e20}, "rule": "median", "attacks": "fang-krum"})
    assert result.status == "diverged" and result.accuracy < 0.2


def test_memory_follows_the_clients_that_are_asked_and_not_all_that_exist():
    x, peaks = np.random.default_rng(0).random((30_000, 4)), []
    for clients in (20, 20, 20_000):  # the first run also imports and compiles
        spec = {"data": (x, x[:, 0] > 0.5), "model": {"hidden": 3000}, "partition": {"clients": clients}, "rounds": 2}
        tracemalloc.start()
        fp.run(spec | {"topology": {"per_round": 10}, "rule": "median", "attacks": "sign-flip"})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


@pytest.mark.parametrize("rule", sorted(fp.rules.Rule.catalogue().keys() - {"mean", "two-norm-clip"}))
def test_no_defence_silently_runs_as_fedavg(small, rule):
    spec = small | {"rounds": 2, "attacks": "noise"}
    assert (
        abs(fp.run(spec | {"rule": rule}).loss - fp.run(spec | {"rule": {"name": "mean", "weights": "equal"}}).loss)
        > 1e-3
    )
