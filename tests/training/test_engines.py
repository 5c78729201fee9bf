"""Every path against plain autograd in float64."""

import copy
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

import fedproof as fp
from fedproof.core.keys import Key
from fedproof.data import Examples
from fedproof.training.engines import Batch, choose_engine
from fedproof.training.evaluation import input_gradients, scores
from fedproof.training.layout import Weights
from fedproof.training.slopes import cross_entropy_slopes

CLASSES = 5


class Own(nn.Module):
    """A user's class, with any forward function."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def trainable(module):
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def assert_close(found, expected):
    torch.testing.assert_close(found.double(), expected, rtol=1e-4, atol=2e-5 * float(expected.abs().max()) + 1e-7)


def check(module, shape, sizes=(3, 9, 3), shared=False, make_input=torch.randn):
    """Compare gradients, buffers, scores and input gradients, and return the engine."""
    starts = np.cumsum([0, *sizes])
    x, y = make_input(starts[-1], *shape), torch.randint(CLASSES, (starts[-1],))
    engine = choose_engine(module, make_input(2, *shape), CLASSES, set(sizes))
    start = engine.layout.read(module)
    own = start.parameters + 0.02 * torch.randn(1 if shared else len(sizes), len(start.parameters))
    models, found = Weights(own, start.buffers.repeat(len(sizes), 1)), torch.empty(len(sizes), own.shape[1])
    for group in engine.groups(len(sizes), max(sizes)):
        edges = starts[group.start : group.stop + 1]
        rows, part = slice(edges[0], edges[-1]), Weights(own if shared else own[group], models.buffers[group])
        batch = Batch(x[rows].clone(), edges - edges[0], Key)
        engine.gradients(part, batch, lambda z, rows=rows: cross_entropy_slopes(z, y[rows]), found[group])

    exact = x.double() if x.is_floating_point() else x
    for i, (inputs, labels) in enumerate(zip(exact.split(sizes), y.split(sizes), strict=True)):
        plain = copy.deepcopy(module).double().train()
        nn.utils.vector_to_parameters(own[i % len(own)].double(), trainable(plain))
        loss = F.cross_entropy(plain(inputs.clone()), labels, reduction="sum")
        gradients = torch.autograd.grad(loss, trainable(plain), materialize_grads=True)
        assert_close(found[i], torch.cat([gradient.flatten() for gradient in gradients]))
        if len(start.buffers):
            assert_close(models.buffers[i], torch.cat([buffer.flatten() for buffer in plain.buffers()]))

    plain = copy.deepcopy(module).double().eval()
    assert_close(scores(engine, start, x), plain(exact.clone()).detach())
    if x.is_floating_point():
        loss = F.cross_entropy(plain(exact.requires_grad_().clone()), y, reduction="sum")
        assert_close(input_gradients(engine, start, Examples(x, y)), torch.autograd.grad(loss, exact)[0])
    return engine


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", ["linear", "mlp", "lenet", "cnn"])
@pytest.mark.parametrize("shape", [(1, 28, 28), (1, 8, 8), (3, 21, 23)])
def test_built_in_models_take_the_fast_path(path, name, shape):
    engine = check(fp.models.Model.resolve(name).build(shape, CLASSES), shape, shared=shape[1] == 28)
    assert engine.name == ("tuned" if path == "kernels" else "vmap")


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


ACTIVATIONS = st.sampled_from([nn.ReLU(), nn.ReLU(inplace=True), nn.Tanh(), nn.ELU(inplace=True), nn.Identity()])
POOLS = st.sampled_from([nn.MaxPool2d(2), nn.MaxPool2d(3, 2), nn.MaxPool2d((1, 2)), nn.AvgPool2d(2), nn.Identity()])


@settings(max_examples=150)
@given(data=st.data(), sizes=st.lists(st.integers(1, 19), min_size=1, max_size=4), shared=st.booleans())
def test_any_chain_of_layers_with_odd_sizes_and_ragged_batches(data, sizes, shared):
    draw, layers = data.draw, []
    torch.manual_seed(draw(st.integers(0, 1000)))
    shape = (draw(st.sampled_from([1, 3, 14])), *draw(pairs(9, 20)))
    channels = shape[0]
    for filters in draw(st.lists(st.sampled_from([1, 6, 15, 16, 30, 37]), max_size=2)):
        geometry = draw(pairs(1, 5)), draw(pairs(1, 2)), draw(pairs(0, 2)), draw(pairs(1, 2))
        after = draw(st.permutations([draw(ACTIVATIONS), draw(POOLS)]))
        layers, channels = [*layers, nn.Conv2d(channels, filters, *geometry, bias=draw(st.booleans())), *after], filters
    try:
        width = nn.Sequential(*layers)(torch.zeros(1, *shape)).numel()
    except RuntimeError:
        assume(False)
    layers.append(nn.Flatten())
    for units in draw(st.lists(st.integers(1, 70), max_size=2)):
        layers, width = [*layers, nn.Linear(width, units, bias=draw(st.booleans())), draw(ACTIVATIONS)], units
    assert check(nn.Sequential(*layers, nn.Linear(width, CLASSES)), shape, sizes, shared).name == "tuned"


def test_functional_calls_in_a_users_class_are_tuned():
    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv((x - 0.5) / 2)), 2)
        return F.log_softmax(self.head(x.view(x.size(0), -1)), dim=1)

    module = Own(forward, head=nn.Linear(7 * 16, CLASSES), conv=nn.Conv2d(3, 7, 3, padding="same"))
    assert check(module, (3, 8, 8)).name == "tuned"


def test_pooling_breaks_ties_as_torch_does():
    check(
        fp.models.CNN().build((1, 28, 28), CLASSES),
        (1, 28, 28),
        make_input=lambda *size: (torch.rand(size) > 0.97) * 1.0,
    )


def hooked():
    module = nn.Sequential(nn.Linear(6, CLASSES))
    module[0].register_forward_hook(lambda _, inputs, output: 2 * output)
    return module


def tied():
    layer = nn.Linear(6, 6)
    return nn.Sequential(layer, nn.Tanh(), layer, nn.Linear(6, CLASSES))


def with_head(forward, width=6, **parts):
    return lambda: Own(forward, head=nn.Linear(width, CLASSES), **copy.deepcopy(parts))


GENERAL = {
    "hooks": (hooked, (6,), "hooks"),
    "tied": (tied, (6,), "tied"),
    "frozen": (lambda: nn.Sequential(nn.Linear(6, 4).requires_grad_(False), nn.Linear(4, CLASSES)), (6,), "frozen"),
    "branch": (with_head(lambda m, x: m.head(x if x.sum() > 0 else -x)), (6,), "sum"),
    "batch size": (with_head(lambda m, x: m.head(x * (2 if len(x) == 9 else 1))), (6,), "size of the batch"),
    "mixing": (with_head(lambda m, x: m.head(x - x.mean(dim=0))), (6,), "mean"),
    "unused": (with_head(lambda m, x: m.head(x), spare=nn.Linear(2, 2)), (6,), "never used"),
    "residual": (with_head(lambda m, x: m.head(x + m.block(x)), block=nn.Linear(6, 6)), (6,), "single chain"),
    "batch norm": (
        lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(27, CLASSES)),
        (2, 5, 5),
        "",
    ),
    "view of images": (
        with_head(lambda m, x: m.head(m.conv(x).view(len(x), -1)), 36, conv=nn.Conv2d(4, 4, 3, groups=2)),
        (4, 5, 5),
        "grouped",
    ),
    "lstm": (with_head(lambda m, x: m.head(m.rnn(x)[0][:, -1]), rnn=nn.LSTM(3, 6, batch_first=True)), (4, 3), ""),
    "transformer": (
        with_head(lambda m, x: m.head(m.net(x).mean(1)), net=nn.TransformerEncoderLayer(6, 2, 8, 0, batch_first=True)),
        (4, 6),
        "",
    ),
}


@pytest.mark.parametrize("case", GENERAL)
def test_what_tracing_cannot_prove_takes_a_general_path_and_stays_right(path, case):
    make, shape, reason = GENERAL[case]
    engine = check(make(), shape)
    assert engine.name != "tuned"
    assert path == "gpu-code" or reason in engine.reason


def test_token_inputs(path):
    module = nn.Sequential(nn.Embedding(9, 3), nn.Flatten(), nn.Linear(12, CLASSES))
    check(module, (4,), make_input=lambda *size: torch.randint(9, size))


def test_a_module_that_draws_in_python_is_not_traced():
    module = with_head(lambda m, x: m.head(x * (2 if random.random() < 1e-9 else 1)))()
    assert "random" in check(module, (6,)).reason


@pytest.mark.parametrize("dropout", [nn.Dropout(0.25), nn.Dropout2d(0.25)])
def test_tuned_dropout_drops_its_share_and_differentiates_what_it_kept(dropout):
    """The scores are linear in the convolution's weights, so weights . gradient must give them back."""
    module = nn.Sequential(nn.Conv2d(1, 40, 1, bias=False), dropout, nn.Flatten(), nn.Linear(160, 1, bias=False))
    x = torch.ones(500, 1, 2, 2)
    engine = choose_engine(module, x[:2], 1, {500})
    model, gradient, seen = Weights(torch.ones(1, 200), torch.ones(1, 0)), torch.empty(1, 200), []
    engine.gradients(model, Batch.of_one(x), lambda z: seen.append(z.clone()) or torch.ones_like(z), gradient)
    kept, together = seen[0] * 0.75 / 160, 40 if isinstance(dropout, nn.Dropout2d) else 160
    assert engine.name == "tuned"
    assert kept.mean() == pytest.approx(0.75, abs=0.01)
    assert kept.std() == pytest.approx((0.75 * 0.25 / together) ** 0.5, rel=0.1)
    assert gradient[0, :40].sum() == pytest.approx(seen[0].sum().item(), rel=1e-4)
    assert (scores(engine, model[0], x) == 160).all()
