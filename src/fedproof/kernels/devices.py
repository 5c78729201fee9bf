"""Which devices the compiled kernels serve. Everything else takes the plain torch paths."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

WITH_KERNELS = {"cpu"}


def has_kernels(device: torch.device) -> bool:
    return device.type in WITH_KERNELS


@contextmanager
def exactly(device: torch.device) -> Iterator[None]:
    """Without autograd. And cuDNN would by default round to TF32, and may pick algorithms that do not repeat."""
    flags = {"enabled": True, "benchmark": False, "deterministic": True, "allow_tf32": False}
    with torch.no_grad(), torch.backends.cudnn.flags(**flags) if device.type == "cuda" else nullcontext():
        yield
