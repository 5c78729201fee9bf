import copy
import tomllib
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import fedproof as fp
from fedproof.runs.setup import set_up

EXAMPLES = Path(__file__).parents[2] / "examples"
WHOLE_BATCHES = {
    "data": "breast-cancer", "model": "mlp", "rounds": 3, "partition": {"name": "dirichlet", "clients": 3},
    "training": {"batch": 1000, "epochs": 2, "momentum": 0.9}, "device": "cpu",
}  # fmt: skip


def plainly(visits, clip=torch.inf):
    """One model trained on these groups of clients in turn, each with an optimiser of its own."""
    setup = set_up(fp.Experiment(**WHOLE_BATCHES))
    model, population, losses = copy.deepcopy(setup.module), setup.population, []
    optimizers = [torch.optim.SGD(model.parameters(), 0.1, momentum=0.9) for _ in visits]
    for clients, optimizer in 3 * list(zip(visits, optimizers, strict=True)):
        data = population.train.take([row for client in clients for row in population.holdings[client]])
        before = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
        for _ in range(2):
            optimizer.zero_grad()
            losses.append(F.cross_entropy(model(data.x), data.y))
            losses[-1].backward()
            optimizer.step()
        update = torch.nn.utils.parameters_to_vector(model.parameters()).detach() - before
        torch.nn.utils.vector_to_parameters(before + update * min(1, clip / update.norm()), model.parameters())
    return model, [loss.item() for loss in losses[::2]]


@pytest.mark.parametrize("clip", [None, 0.05])
def test_a_relay_equals_plain_pytorch(path, clip):
    rule = {"rule": {"name": "clip", "norm": clip}} if clip else {}
    result = fp.run(WHOLE_BATCHES | rule | {"topology": {"name": "relay", "order": [2, 0, 1]}})
    model, arriving = plainly([[2], [0], [1]], clip or torch.inf)
    torch.testing.assert_close(result.state_dict, model.state_dict())
    assert result.runs[0].evidence()["arrival_loss"].ravel() == pytest.approx(arriving, rel=1e-3)


def test_pooled_and_solo_equal_plain_pytorch(path):
    pooled, solo = (fp.run(WHOLE_BATCHES | {"topology": name}) for name in ("pooled", "solo"))
    torch.testing.assert_close(pooled.state_dict, plainly([[0, 1, 2]])[0].state_dict())
    test = set_up(fp.Experiment(**WHOLE_BATCHES)).population.test
    right = [(plainly([[c]])[0](test.examples.x).argmax(dim=1) == test.examples.y).double() for c in range(3)]
    assert solo.accuracy == pytest.approx(torch.stack(right).mean().item())
    assert solo.client_accuracy == pytest.approx([right[c][test.owners == c].mean().item() for c in range(3)])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"topology": "relay", "rule": "median"}, "one update at a time"),
        ({"topology": "relay", "attacks": "fang-trim"}, "which a relay lacks"),
        ({"topology": {"name": "relay", "order": [0, 1]}}, "lacks client 2"),
        ({"topology": "solo", "attacks": "noise"}, "sends no updates"),
        ({"attacks": {"name": "label-swap", "classes": [1, 10]}}, "there is no class 10"),
        ({"exclude": list(range(15))}, "leaves no client"),
    ],
)
def test_mistakes_are_named(small, changes, message):
    with pytest.raises(fp.InputError, match=message):
        fp.run(small | changes)


def test_in_a_relay_the_order_decides_whether_a_swap_shows(mnist):
    spec = tomllib.loads((EXAMPLES / "ucm-challenge.toml").read_text())
    spec["attacks"].pop()
    hidden, shown = (fp.run(spec | {"topology": {"name": "relay", "order": o}}) for o in ([0, 1, 2], [2, 1, 0]))
    assert min(hidden.class_accuracy[1], hidden.class_accuracy[7]) > 0.85
    assert max(shown.class_accuracy[1], shown.class_accuracy[7]) < 0.05
