"""Keyed randomness: every draw follows from the seed and what the draw is for."""

import hashlib
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedproof.kernels import sampling
from fedproof.kernels.devices import has_kernels
from fedproof.kernels.jit import aligned
from fedproof.kernels.threads import cut, spread

_global_generators = threading.RLock()


@dataclass(frozen=True)
class Key:
    """A source of randomness. `key.at("batches", round)` is another one, independent of it."""

    value: int

    def at(self, *purpose: str | int) -> "Key":
        text = "/".join(map(str, (self.value, *purpose)))
        return Key(int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()))

    def numpy(self) -> np.random.Generator:
        return np.random.default_rng(self.value)

    def generator(self, device: torch.device | str = "cpu") -> torch.Generator:
        return torch.Generator(device).manual_seed(self.value)

    def uniform(self, rows: int, like: Tensor) -> Tensor:
        """`rows` vectors shaped like `like`, uniform in [0, 1)."""
        if not has_kernels(like.device):
            return torch.rand(rows, len(like), generator=self.generator(like.device), device=like.device)
        out, key = aligned(rows, len(like)), np.uint64(self.value)
        spread(lambda part: sampling.uniform(key, part.start * len(like), out[part]), cut(rows, out.size >> 18))
        return torch.from_numpy(out)

    def normal(self, rows: int, like: Tensor) -> Tensor:
        """`rows` vectors shaped like `like`, standard normal."""
        out = like.new_empty(rows, len(like))

        def fill(part: slice) -> None:
            out[part].normal_(generator=self.at(part.start).generator(like.device))

        spread(fill, cut(rows, out.numel() >> 17 if has_kernels(like.device) else 1))
        return out

    @contextmanager
    def seeding_globals(self, device: torch.device | None = None) -> Iterator[None]:
        """For code that draws from global generators: one thread at a time, and no trace left."""
        generator = torch.default_generator
        if device is not None and device.type == "cuda":
            generator = torch.cuda.default_generators[device.index or 0]
        with _global_generators:
            before = generator.get_state(), np.random.get_state(), random.getstate()
            generator.manual_seed(self.value)
            np.random.seed(self.value % 2**32)
            random.seed(self.value)
            try:
                yield
            finally:
                generator.set_state(before[0])
                np.random.set_state(before[1])
                random.setstate(before[2])
