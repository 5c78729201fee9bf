import pytest
import torch
from torch import nn

import fedproof as fp


@pytest.fixture
def normed(small):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 10))
    return small | {"model": module, "training": {"lr": 0.5}}


@pytest.mark.parametrize("topology", ["star", {"name": "gossip", "graph": "complete"}])
def test_a_robust_rule_keeps_poisoned_statistics_out(normed, topology):
    spec = normed | {"topology": topology, "attacks": "statistics", "rounds": 20}
    assert fp.run(spec).accuracy < 0.3 and fp.run(spec | {"rule": ["clip", "mean"]}).accuracy > 0.8


@pytest.mark.parametrize("topology", ["star", "relay", "gossip"])
def test_no_variance_goes_below_zero_even_under_the_mean(normed, topology):
    result = fp.run(normed | {"topology": topology, "rounds": 5, "attacks": {"name": "statistics", "shift": -50}})
    assert result.updates_dropped and (result.state_dict["2.running_var"] > 0).all()


def test_the_servers_optimiser_leaves_statistics_and_counters_alone(normed):
    plain, adam = (fp.run(normed | {"rounds": 1, "topology": t}).state_dict for t in ({}, {"server_optimizer": "adam"}))
    assert not torch.equal(plain["1.weight"], adam["1.weight"])
    assert all(torch.equal(plain[f"2.{name}"], adam[f"2.{name}"]) for name in ("running_mean", "running_var"))
    counter = fp.run(normed | {"rounds": 7, "topology": {"server_optimizer": "adam"}}).state_dict[
        "2.num_batches_tracked"
    ]
    assert (counter.dtype, counter) == (torch.int64, 7)


def test_frozen_parameters_stay_out_of_the_matrix(normed):
    widths, module = set(), normed["model"]
    module[1].requires_grad_(False)
    result = fp.run(normed | {"rounds": 2, "rule": lambda updates: widths.add(updates.shape[1]) or updates.mean(dim=0)})
    assert widths == {2 * 16 + 170} and torch.equal(result.state_dict["1.weight"], module[1].weight)


def test_resnet20_has_the_published_size_and_learns(small):
    assert sum(map(torch.numel, fp.models.ResNet20().build((3, 32, 32), 10).parameters())) == 269_722
    spec = small | {"model": "resnet20", "rounds": 5, "partition": {"clients": 3}, "rule": "median"}
    assert fp.run(spec | {"training": {"lr": 0.1, "steps": 8}, "evaluation": {"every": 5}}).accuracy > 0.6


def test_clip_bounds_statistics_in_a_relay_too(normed):
    spec = normed | {"topology": "relay", "rounds": 1, "attacks": {"name": "statistics", "clients": [14]}}
    assert fp.run(spec | {"rule": {"name": "clip", "norm": 1}}).state_dict["2.running_mean"].max() < 5
