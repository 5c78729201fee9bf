"""Between Flower's records of named arrays and our flat vectors."""

import copy
import io
from functools import lru_cache

import numpy as np
import torch
from flwr.app import Array, ArrayRecord
from numpy.lib import format as npy
from torch import Tensor, nn

from fedproof.core.errors import InputError
from fedproof.kernels import jit
from fedproof.training.layout import Layout, Weights

_LONGEST_HEADER = 1024


class Malformed(Exception):
    """What is wrong with a reply."""


class Model:
    """The global model as it was sent. It keeps its own precision; only changes to it are float32."""

    def __init__(self, arrays: dict[str, jit.Array], module: nn.Module | None) -> None:
        self.arrays = arrays
        self.layout = Layout(
            {name: torch.tensor(values) for name, values in arrays.items()} if module is None else module
        )
        self._twins: dict[str, str] = {}  # a tied weight is sent under several names
        if module is not None:
            held = module.state_dict(keep_vars=True)
            if odd := {(k, tuple(v.shape)) for k, v in held.items()} ^ {(k, v.shape) for k, v in arrays.items()}:
                raise InputError(f"should match the arrays that are sent, but they differ in {min(odd)}", "model")
            firsts = {id(value): name for name, value in reversed(held.items())}
            self._twins = {name: firsts[id(value)] for name, value in held.items()}
        if not self.layout.parameters.size or not all(
            np.isfinite(arrays[name]).all() for name in self.layout.parameters.names
        ):
            raise InputError("the initial arrays should hold some weights, all of them finite")

    @classmethod
    def of(cls, record: ArrayRecord, module: nn.Module | None) -> "Model":
        return cls({name: array.numpy() for name, array in record.items()}, module)

    def record(self) -> ArrayRecord:
        return ArrayRecord({name: Array(values) for name, values in self.arrays.items()})

    def weights(self) -> Weights:
        parts = self.empty(1)[0]
        for name, view in self.layout.named(parts).items():
            view.numpy()[...] = self.arrays[name]
        return parts

    def empty(self, rows: int) -> Weights:
        sizes = self.layout.parameters.size, self.layout.buffers.size
        return Weights(
            *(torch.from_numpy(jit.aligned(rows, size)) if rows * size else torch.empty(rows, size) for size in sizes)
        )

    def read_change(self, record: ArrayRecord, out: Weights) -> None:
        """Write a reply minus this model. Nothing is allocated by what the reply says of itself."""
        if odd := record.keys() ^ self.arrays.keys():
            raise Malformed(f"its arrays have other names, such as {min(odd)!r:.60}")
        found = {name: _decoded(name, record[name], values) for name, values in self.arrays.items()}
        for name, view in self.layout.named(out).items():
            sent = self.arrays[name]
            with np.errstate(all="ignore"):
                np.subtract(
                    found[name],
                    sent,
                    view.numpy(),
                    casting="unsafe",
                    dtype=None if sent.itemsize > 2 and sent.dtype.kind == "f" else float,
                )

    def changed(self, change: Weights) -> "Model | None":
        """None if that would not be finite."""
        moved = {name: _plus(self.arrays[name], view) for name, view in self.layout.named(change).items()}
        if not all(part.isfinite().all() for part in change.parts) or not all(
            np.isfinite(each).all() for each in moved.values()
        ):
            return None
        return self.with_arrays(
            {name: moved.get(self._twins.get(name, name), values) for name, values in self.arrays.items()}
        )

    def with_arrays(self, arrays: dict[str, jit.Array]) -> "Model":
        twin = copy.copy(self)
        twin.arrays = arrays
        return twin

    def forged(self, change: Weights) -> ArrayRecord:
        """This model plus any change, finite or not."""
        moved = {name: _plus(self.arrays[name], view) for name, view in self.layout.named(change).items()}
        return self.with_arrays(self.arrays | moved).record()


def _plus(values: jit.Array, change: Tensor) -> jit.Array:
    with np.errstate(all="ignore"):
        total = values + (change.numpy() if values.dtype.kind == "f" else change.numpy().round().astype(np.int64))
        return np.asarray(total).astype(values.dtype, copy=False)


def _decoded(name: str, array: Array, like: jit.Array) -> jit.Array:
    data = array.data
    if len(data) > like.nbytes + _LONGEST_HEADER:
        raise Malformed(f"its {name} is oversized")
    try:
        header = bytes(data[: 10 + int.from_bytes(data[8:10], "little")])
        shape, by_column, dtype = _described(header)
    except Exception:
        raise Malformed(f"its {name} can't be decoded") from None
    if (shape, dtype) != (like.shape, like.dtype):
        raise Malformed(f"its {name} is {dtype!s:.30} {shape!s:.40}, not {like.dtype} {like.shape}")
    if array.stype != "numpy.ndarray" or len(data) != len(header) + like.nbytes:
        raise Malformed(f"its {name} can't be decoded")
    return np.frombuffer(data, dtype, offset=len(header)).reshape(shape, order="F" if by_column else "C")


@lru_cache(maxsize=4096)
def _described(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    if npy.read_magic(stream := io.BytesIO(header)) != (1, 0):
        raise ValueError
    return npy.read_array_header_1_0(stream, _LONGEST_HEADER)
