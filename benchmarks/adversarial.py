"""A round of adversarial training."""

import copy

import torch
from torch.nn.functional import cross_entropy

import fedproof as fp

from .measure import calls, header, in_turn, our_rounds, row, times

EPSILON, PGD_STEPS, BATCH = 0.3, 7, 32
CASES = [("strided-cnn", 3, 20), ("strided-cnn", 20, 5), ("cnn", 20, 1), ("lenet", 10, 5), ("mlp", 100, 1)]


def rounds() -> None:
    """milliseconds a round on MNIST with PGD-7 on every example, against a PyTorch loop over the clients (target 3x)"""
    header("Model", "Clients x steps", "fedproof", "Loop", "Speed-up")
    for model, clients, steps in CASES:
        training = {"lr": 0.01, "steps": steps, "adversarial": {"epsilon": EPSILON, "steps": PGD_STEPS, "ratio": 1.0}}
        ours = our_rounds(data="mnist", model=model, partition={"clients": clients}, training=training)
        measured = in_turn({"ours": ours, "loop": calls(_loop(model, clients, steps))})
        row(model, f"{clients} x {steps}", *measured.values(), times(measured["loop"] / measured["ours"]))


def _loop(name: str, clients: int, steps: int):
    train, server = fp.data.MNIST().load().train, fp.models.Model.resolve(name).build((1, 28, 28), 10)
    local = copy.deepcopy(server)
    optimizer = torch.optim.SGD(local.parameters(), lr=0.01)

    def play() -> None:
        sent = []
        for _ in range(clients):
            local.load_state_dict(server.state_dict())
            for rows in torch.randint(len(train), (steps, BATCH)):
                x, y = train.x[rows], train.y[rows]
                low, high = (x - EPSILON).clamp(min=0), (x + EPSILON).clamp(max=1)
                x = (x + torch.empty_like(x).uniform_(-EPSILON, EPSILON)).clamp(low, high)
                for _ in range(PGD_STEPS):
                    (gradient,) = torch.autograd.grad(cross_entropy(local(x.requires_grad_()), y), x)
                    x = (x.detach() + 2.5 * EPSILON / PGD_STEPS * gradient.sign()).clamp(low, high)
                optimizer.zero_grad()
                cross_entropy(local(x), y).backward()
                optimizer.step()
            sent.append(torch.nn.utils.parameters_to_vector(local.parameters()).detach())
        torch.nn.utils.vector_to_parameters(torch.stack(sent).mean(dim=0), server.parameters())

    return play
