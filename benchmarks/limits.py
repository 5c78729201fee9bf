"""What the machine can do, and the least time that this leaves for a round."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from .measure import calls, header, in_turn, row
from .rounds import MODELS


def machine() -> None:
    """torch's speed on large plain operations, and the floor that follows for a round of 100 clients"""
    square, matrix, target = torch.rand(2048, 2048), torch.rand(14_000_000), torch.rand(14_000_000)
    images, filters = torch.rand(32, 128, 32, 32).to(memory_format=torch.channels_last), torch.rand(128, 128, 3, 3)
    product, convolution, read, copy = in_turn(
        {
            "product": calls(lambda: square @ square),
            "convolution": calls(lambda: torch.conv2d(images, filters)),
            "read": calls(lambda: matrix @ matrix),
            "copy": calls(lambda: target.copy_(matrix)),
        }
    ).values()
    flops = max(2 * 2048**3 / product, 2 * 32 * 30 * 30 * filters.numel() / convolution)  # each millisecond
    print(f"{flops / 1e6:.0f} GFLOP/s. Reading the rules' 56 MB takes {read:.2f} ms, and copying it {copy:.2f} ms.\n")
    header("Model", "Forward pass of 3,200 images (ms)", "Reading them, writing and reading the updates (ms)")
    for name, model in MODELS.items():
        module = model.build((1, 28, 28), 10)
        with FlopCounterMode(display=False) as counter:
            module(torch.zeros(1, 1, 28, 28))
        updates = 100 * sum(parameter.numel() for parameter in module.parameters())
        row(name, 3200 * counter.get_total_flops() / flops, (3200 * 784 * read + updates * copy) / len(matrix))
