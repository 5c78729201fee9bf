"""Watching a module's forward pass, to prove that it is a plain chain of torch calls.

Every torch call is seen, including those that let Python read a value, such as `if x.sum() > 0`. A pass
that reads no values, draws nothing and remembers nothing depends on its input's shape alone, so one
trace for each size of batch is a proof.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fedproof.core.keys import Key

_SIZE_QUERIES = {"size", "shape", "__len__", "numel", "nelement"}
_VALUE_QUERIES = {"__bool__", "__float__", "__index__", "__int__", "item", "numpy", "tolist", "allclose", "equal"}
_HARMLESS = {"dim", "ndim", "ndimension", "dtype", "device", "is_cuda", "is_floating_point", "is_contiguous"}
RESHAPES = {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "contiguous", "float", "to", "clone"}


class Unproven(Exception):
    """Why the tuned path can't be shown to compute what the module does."""


@dataclass(frozen=True)
class Stored:
    """A parameter or buffer, as an argument of a call."""

    name: str


@dataclass(frozen=True)
class Call:
    """A torch call whose first argument is the previous call's result."""

    name: str
    function: Callable[..., Tensor]
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    shape: tuple[int, ...]  # of one example's result


class Reads(TorchFunctionMode):
    """Notices whether Python reads any value of a tensor, as it must to branch on it."""

    values = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.values |= function.__name__ in _VALUE_QUERIES
        return function(*args, **(kwargs or {}))


class _Recorder(TorchFunctionMode):
    def __init__(self, module: nn.Module, x: Tensor) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.latest, self.examples, self.reads_size = x, len(x), False
        self.objection: str | None = None  # kept, not raised: the module might catch an exception
        self._names = {id(value): name for name, value in [*module.named_parameters(), *module.named_buffers()]}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        result = function(*args, **(kwargs or {}))
        self.reads_size |= name in _SIZE_QUERIES
        if name not in _SIZE_QUERIES | _HARMLESS and self.objection is None:
            try:
                self.calls.append(self._link(name, function, args, kwargs or {}, result))
                self.latest = result
            except Unproven as objection:
                self.objection = str(objection)
        return result

    def _link(self, name: str, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> Call:
        if not torch.is_grad_enabled():
            raise Unproven("it switches gradients off or defines its own")
        if not args or args[0] is not self.latest:
            raise Unproven(f"its layers are not a single chain (at {name})")
        if not (isinstance(result, Tensor) and result.dtype == torch.float32 and result.ndim > 1):
            raise Unproven(f"{name} has no kernel")
        if len(result) != self.examples:
            raise Unproven(f"{name} mixes the examples of a batch")
        if name in RESHAPES:  # their arguments may mention the batch size, and the shape says it all
            return Call(name, function, (), {}, tuple(result.shape[1:]))
        arguments = tuple(self._constant(name, value) for value in args[1:])
        options = {key: self._constant(name, value) for key, value in kwargs.items()}
        return Call(name, function, arguments, options, tuple(result.shape[1:]))

    def _constant(self, call: str, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return tuple(self._constant(call, entry) for entry in value)
        if not isinstance(value, Tensor):
            return value
        if id(value) not in self._names:
            raise Unproven(f"its layers are not a single chain (at {call})")
        return Stored(self._names[id(value)])


def trace(module: nn.Module, example: Tensor, batch_sizes: Iterable[int]) -> list[Call]:
    """The calls that the module makes, in its present mode, on a batch of any of these sizes."""
    first = _record(module, example, 2)
    for size in sorted({3, *batch_sizes} if first.reads_size else {3}):
        if _record(module, example, size).calls != first.calls:
            raise Unproven("what it does depends on the size of the batch")
    return first.calls


def _record(module: nn.Module, example: Tensor, size: int) -> _Recorder:
    x = example.expand(size, *example.shape).clone()
    with Key(0).seeding_globals(), torch.enable_grad(), _Recorder(module, x) as recorder:
        result = module(x)
    if recorder.objection or result is not recorder.latest:
        raise Unproven(recorder.objection or "its layers are not a single chain")
    return recorder
