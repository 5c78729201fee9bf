"""Random changes to the images of a batch."""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import grid_sample

from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.core.settings import Settings
from fedproof.kernels import sampling
from fedproof.kernels.jit import Array


class Augment(Settings):
    """Random changes to each training image, drawn anew whenever it is used. Edge pixels fill the gaps."""

    shift: Annotated[int, Field(ge=0)] = 0
    """The most whole pixels that it moves along each axis."""
    flip: bool = False
    """Whether it is mirrored left to right, half of the time."""
    rotate: Annotated[float, Field(ge=0, le=180)] = 0.0
    """The most degrees that it turns."""
    stretch: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The largest share by which each axis grows or shrinks."""

    def check(self, sample: Tensor) -> None:
        if sample.ndim != 4 or not sample.is_floating_point():
            shape = tuple(sample.shape[1:])
            raise InputError(f"needs images of shape (channels, height, width), but the inputs have shape {shape}")
        if self.shift >= min(sample.shape[2:]):
            raise InputError(f"should be less than the images' side of {min(sample.shape[2:])}", "shift")

    def apply(self, x: Tensor, rows: Array, key: Key) -> Tensor:
        """An image's change depends on `key` and its row in the data alone, not on the rest of the batch."""
        height, width = x.shape[2:]
        draws = np.empty((len(rows), 6), np.float32)
        sampling.uniform_at(np.uint64(key.value), rows, draws)
        moves = np.floor(draws[:, :2] * (2 * self.shift + 1)) - self.shift
        scales, angle = 1 + self.stretch * (2 * draws[:, 2:4] - 1), math.radians(self.rotate) * (2 * draws[:, 4] - 1)
        scales[:, 0] *= np.where(self.flip & (draws[:, 5] < 0.5), -1, 1)
        turns = np.stack([np.cos(angle), np.sin(angle), -np.sin(angle), np.cos(angle)], axis=1).reshape(-1, 2, 2)
        # From a pixel's place, counted from the centre, to where it is read, counted from -1 to 1.
        maps = np.concatenate([turns * scales[:, :, None], moves[:, None]], axis=1) / (width / 2, height / 2)
        down, across = np.indices((height, width), np.float32).reshape(2, -1)
        places = np.stack([across - (width - 1) / 2, down - (height - 1) / 2, np.ones_like(down)], axis=1)
        grid = torch.from_numpy(places @ maps.astype(np.float32)).view(len(x), height, width, 2).to(x.device)
        return grid_sample(x, grid, padding_mode="border", align_corners=False)
