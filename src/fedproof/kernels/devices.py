"""Which devices the compiled kernels serve. Everything else takes the plain torch paths."""

import torch

WITH_KERNELS = {"cpu"}


def has_kernels(device: torch.device) -> bool:
    return device.type in WITH_KERNELS
