"""Beside plain PyTorch: scoring, gradients with respect to inputs, and users' own modules."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

import fedproof as fp
from fedproof.kernels import threads
from fedproof.runs.setup import set_up
from fedproof.training.evaluation import evaluate, input_gradients

from .measure import calls, header, in_turn, our_rounds, row, times
from .rounds import MODELS


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        layers = [(nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)) for _ in range(2)]
        self.body = nn.Sequential(*layers[0], nn.ReLU(), *layers[1])

    def forward(self, x):
        return F.relu(x + self.body(x))


def resnet() -> nn.Module:
    stem = [nn.Conv2d(1, 16, 3, stride=2, padding=1), nn.BatchNorm2d(16), nn.ReLU()]
    return nn.Sequential(*stem, Residual(16), Residual(16), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))


class LSTM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rows, self.head = nn.LSTM(28, 64, batch_first=True), nn.Linear(64, 10)

    def forward(self, x):
        return self.head(self.rows(x[:, 0])[0][:, -1])


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(28, 32), nn.Linear(32, 10)
        self.layers = nn.Sequential(*(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True) for _ in range(2)))

    def forward(self, x):
        return self.head(self.layers(self.embed(x[:, 0])).mean(dim=1))


class OwnCNN(nn.Module):
    """Other widths, padding, dropout and functional calls: it should get the kernels too."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 20, 5, padding=2), nn.Conv2d(20, 40, 3, padding=1)
        self.hidden, self.head, self.drop = nn.Linear(40 * 49, 72), nn.Linear(72, 10), nn.Dropout(0.25)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.second(F.max_pool2d(F.relu(self.first(x)), 2))), 2)
        return self.head(self.drop(F.relu(self.hidden(x.view(x.size(0), -1)))))


def evaluation() -> None:
    """milliseconds for the 10,000 MNIST test images, against PyTorch at its best batch size (target: 2x)"""
    header("Model", "Work", "fedproof", "PyTorch", "Speed-up")
    for name, model in MODELS.items():
        setup = set_up(fp.Experiment(data="mnist", model=model, device="cpu"))
        for work, ours, plain in [("scores", evaluate, _scores), ("input gradients", input_gradients, _slopes)]:
            weights, test = setup.engine.layout.read(setup.module), setup.dataset.test
            timers = {"ours": calls(threads.claimed()(ours), lambda e=setup.engine, w=weights, t=test: (e, w, t))}
            for batch in (100, 1000, 10_000):
                timers[f"{batch}"] = calls(
                    plain, lambda m=setup.module, t=test, b=batch: (m, t.x.split(b), t.y.split(b))
                )
            mine, *theirs = in_turn(timers).values()
            row(name, work, mine, min(theirs), times(min(theirs) / mine))


def own_modules() -> None:
    """milliseconds a round, 20 clients, one step of batch 32, against a plain loop (target: 1x, aim: 1.5x)"""
    header("Module", "Path", "fedproof", "Plain loop", "Speed-up")
    train = fp.data.MNIST().load().train
    small = train.x[:5000], train.y[:5000]
    for name, make in {"own CNN": OwnCNN, "residual": resnet, "LSTM": LSTM, "transformer": Transformer}.items():
        spec = {"data": fp.data.Data.resolve(small), "model": make(), "training": {"lr": 0.01}}
        batches = list(zip(small[0].split(32), small[1].split(32), strict=True))[:20]
        server = make()
        loop = calls(_plain_round, lambda s=server, c=copy.deepcopy(server), b=batches: (s, c, b))  # noqa: B008
        ours, plain = in_turn({"ours": our_rounds(**spec), "plain": loop}).values()
        row(name, set_up(fp.Experiment(**spec, device="cpu")).engine.name, ours, plain, times(plain / ours))


@torch.no_grad()
def _scores(module, inputs, labels) -> tuple:
    scores, y = torch.cat([module(x) for x in inputs]), torch.cat(labels)
    return F.cross_entropy(scores, y), (scores.argmax(dim=1) == y).sum()


def _slopes(module, inputs, labels) -> torch.Tensor:
    leaves = [x.detach().requires_grad_() for x in inputs]
    losses = (F.cross_entropy(module(x), y, reduction="sum") for x, y in zip(leaves, labels, strict=True))
    return torch.cat([torch.autograd.grad(loss, x)[0] for loss, x in zip(losses, leaves, strict=True)])


def _plain_round(server, client, batches) -> None:
    state, gradients = server.state_dict(), []
    for x, y in batches:
        client.load_state_dict(state)
        parts = torch.autograd.grad(F.cross_entropy(client(x), y), list(client.parameters()))
        gradients.append(nn.utils.parameters_to_vector(parts))
    stepped = nn.utils.parameters_to_vector(server.parameters()).detach() - 0.01 * torch.stack(gradients).mean(dim=0)
    nn.utils.vector_to_parameters(stepped, server.parameters())
