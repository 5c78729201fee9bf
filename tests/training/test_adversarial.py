import copy

import numpy as np
import pytest
import torch
from torch import nn

import fedproof as fp
from fedproof.core.keys import Key
from fedproof.training import Ramp
from fedproof.training.engines.loop import Loop
from fedproof.training.engines.tuned import Tuned
from fedproof.training.engines.vectorized import Vectorized

EPSILON = 0.1
PLAIN = {
    "data": "digits", "model": "strided-cnn", "rounds": 40, "partition": {"clients": 11}, "device": "cpu",
    "training": {"optimizer": "adam", "lr": 0.003, "state": "reset", "steps": 3},
    "evaluation": {"epsilon": EPSILON, "steps": 30},
}  # fmt: skip
HARDENED = PLAIN | {"training": PLAIN["training"] | {"adversarial": {"epsilon": EPSILON, "steps": 3, "ratio": 1.0}}}


@pytest.fixture(scope="module")
def hardened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hardened")
    return fp.run(HARDENED, out=folder), folder / "model.safetensors"


@pytest.fixture(scope="module")
def plain():
    return fp.run(PLAIN)


@pytest.fixture(scope="module")
def test_set():
    test = fp.data.Digits().load().test
    return test.x, test.y


def module_of(result):
    module = fp.models.StridedCNN().build((1, 8, 8), 10)
    module.load_state_dict(result.state_dict)
    return module.eval()


class Then(nn.Module):
    def __init__(self, module, before=lambda x: x, after=lambda scores: scores):
        super().__init__()
        self.module, self.before, self.after = module, before, after

    def forward(self, x):
        return self.after(self.module(self.before(x)))


def test_adversarial_training_buys_robustness_that_is_not_masked(hardened, plain):
    robust, ordinary = hardened[0].robust_accuracy, plain.robust_accuracy
    assert robust.worst > ordinary.worst + 0.1
    for found in (robust, ordinary):
        assert not found.masked
        assert found.worst <= min(found.pgd, found.fgsm, found.restarts, found.margin, found.transfer) <= found.clean


def test_pgd_agrees_with_foolbox(hardened, plain, test_set):
    import foolbox

    x, y = (torch.cat([part] * 4) for part in test_set)  # four random starts each, so that chance averages out
    for module in map(module_of, (hardened[0], plain)):
        with Key(0).seeding_globals():
            attack = foolbox.attacks.LinfPGD(rel_stepsize=0.1, steps=30)
            fooled = attack(foolbox.PyTorchModel(module, (0, 1), "cpu"), x, y, epsilons=EPSILON)[2]
        ours = fp.robustness(module, (x, y), EPSILON, steps=30, examples=len(x), restarts=1)
        assert ours.pgd == pytest.approx(1 - fooled.double().mean().item(), abs=0.01)


def test_the_worst_case_of_a_linear_model_is_the_exact_one(path):
    random = torch.Generator().manual_seed(0)
    x, module = torch.randn(300, 6, generator=random), nn.Linear(6, 2)
    module.weight.data, module.bias.data = torch.randn(2, 6, generator=random), torch.zeros(2)
    margins, y = (x @ (module.weight[1] - module.weight[0])).abs(), module(x).argmax(dim=1)
    exact = (margins > 0.3 * (module.weight[1] - module.weight[0]).abs().sum()).double().mean().item()
    assert fp.robustness(module.requires_grad_(False), (x, y), 0.3, bounds=(-9, 9)).worst == pytest.approx(exact)


@pytest.mark.parametrize(
    "trick",
    [{"after": lambda scores: 1000 * scores}, {"before": lambda x: (16 * x).round() / 16}],
    ids=["scaled", "rounded"],
)
def test_hidden_gradients_are_flagged_and_do_not_raise_the_worst_case(plain, test_set, trick):
    found = fp.robustness(Then(module_of(plain), **trick), test_set, 0.2, steps=30)
    assert found.masked and found.pgd > found.worst + 0.3


@pytest.mark.parametrize("value", [0, torch.nan])
def test_a_collapsed_model_is_not_flagged(plain, test_set, value):
    module = copy.deepcopy(module_of(plain))
    module[0].weight.data.fill_(value)
    found = fp.robustness(module, test_set, EPSILON, steps=5)
    assert not found.masked and found.worst == found.clean < 0.15


def test_gradient_masking_fools_plain_pgd_through_krum(hardened):
    spec = HARDENED | {"model": {"name": "strided-cnn", "weights": hardened[1]}, "rounds": 100, "rule": "krum"}
    result = fp.run(spec | {"attacks": {"name": "gradient-masking", "clients": 2}, "evaluation": {"epsilon": 0.2}})
    assert result.robust_accuracy.masked and result.robust_accuracy.pgd > result.robust_accuracy.worst + 0.3
    assert "The robustness is masked" in repr(result)


@pytest.mark.parametrize(("ratio", "replaced"), [(0.25, [2, 2]), ({"start": 0, "end": 1, "after": 1}, [0, 8])])
def test_a_share_of_each_batch_moves_to_the_corner_that_hurts_most(path, monkeypatch, ratio, replaced):
    x = np.random.default_rng(0).choice([0.0, 0.5, 1.0], (200, 3))
    module, seen = nn.Sequential(nn.Linear(3, 2)), []
    module[0].weight.data = torch.tensor([[0.0, 0, 0], [1, -1, 1]])
    for engine in (Tuned, Loop, Vectorized):

        def spy(self, models, batch, slopes, out, original=engine.gradients):
            seen.append((batch.x.clone(), slopes(torch.zeros(len(batch.x), 2))[:, 0].sign()))  # times minus the rate
            original(self, models, batch, slopes, out)

        monkeypatch.setattr(engine, "gradients", spy)
    training = {"lr": 1e-6, "batch": 8, "adversarial": {"epsilon": 0.125, "ratio": ratio}}
    spec = {"data": (x, np.arange(200) % 2), "model": module, "rounds": 2, "partition": {"clients": 3}}
    fp.run(spec | {"training": training, "evaluation": {"steps": 1}})
    for (inputs, uphill), count in zip([pair for pair in seen if len(pair[0]) == 24], replaced, strict=True):
        clean = (2 * inputs).round() / 2
        moved = (clean + 0.125 * uphill[:, None] * module[0].weight.data[1]).clamp(0, 1)
        assert torch.equal(inputs, torch.where((torch.arange(24) % 8 < count)[:, None], moved, clean))


def test_epsilon_is_in_a_tables_own_units(tmp_path):
    ages = np.tile(np.r_[10:40, 61:91], 5)
    rows = [f"{age},{'fm'[i % 2]},{age > 50}" for i, age in enumerate(ages)]
    (tmp_path / "t.csv").write_text("\n".join(["age,sex,old", *rows]))
    spec = {"data": {"name": "table", "path": tmp_path / "t.csv", "label": "old"}, "model": "linear"}
    near, far = (fp.run(spec | {"evaluation": {"epsilon": years}}).robust_accuracy.worst for years in (5, 45))
    assert (near, far) == (1, 0)


@pytest.mark.parametrize("topology", ["relay", "gossip", "solo", "pooled"])
def test_every_topology_trains_adversarially(small, topology):
    spec = small | {"topology": topology, "model": "mlp", "evaluation": {"epsilon": 0.15, "steps": 20}}
    training = {"lr": 0.2, "steps": 3 if topology in ("relay", "pooled") else 10}
    ordinary = fp.run(spec | {"training": training})
    robust = fp.run(spec | {"training": training | {"adversarial": {"epsilon": 0.15, "steps": 2, "ratio": 1.0}}})
    assert robust.robust_accuracy.worst > ordinary.robust_accuracy.worst + 0.05


def test_an_audit_ranks_by_the_worst_case(tmp_path):
    plan = {"rules": ["mean", "median"], "attacks": ["noise"], "seeds": 1}
    audit = fp.audit(HARDENED | {"rounds": 10, "audit": plan}, out=tmp_path)
    assert audit.metric == "robust accuracy"
    for standing in audit.ranking:
        assert standing.worst == min(cell.robust_accuracy.worst for cell in audit.cells if cell.rule == standing.rule)
    assert "robust_accuracy.pgd" in (tmp_path / "metrics.csv").read_text()


def test_ramps():
    assert [Ramp(start=0.1, end=0.8, after=200).at(number) for number in (200, 201)] == pytest.approx([0.1, 0.8])
    assert [Ramp(end=4, after=1, over=4).at(number) for number in range(1, 7)] == [0, 1, 2, 3, 4, 4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"training": {"adversarial": {"epsilon": 0.1, "ratio": 2}}}, "training.adversarial.ratio: should be a share"),
        ({"training": {"adversarial": {"epsilon": {"end": 0.1}}}}, "epsilon: would never be at `start`"),
        ({"training": {"adversarial": {"epsilon": 0}}}, "epsilon: should end above 0"),
        ({"evaluation": {"steps": 5}}, "evaluation.steps: has no effect without `epsilon`"),
    ],
)
def test_mistakes_are_named(small, change, message):
    with pytest.raises(fp.InputError, match=message):
        fp.run(small | change)


def test_an_honest_model_that_plain_pgd_flatters_is_not_flagged():
    found = fp.run(
        {"data": "digits", "model": "linear", "rounds": 150, "evaluation": {"epsilon": 0.18}}
    ).robust_accuracy
    assert found.pgd > found.worst + 0.15 and not found.masked
