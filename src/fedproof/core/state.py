"""What lasts between rounds, as bytes that hold no code."""

import hashlib
import json
from collections import Counter, OrderedDict, deque
from typing import Any, ClassVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}


class Unsavable(Exception):
    """A state holds something other than numbers, text, arrays and plain containers."""


class Stateful:
    """An object that is made anew from the spec, and then takes back the attributes that `kept` names."""

    kept: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Any]:
        return {name: _state_of(getattr(self, name)) for name in self.kept}

    def restore(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            current = getattr(self, name)
            if isinstance(current, Stateful):
                current.restore(value)
            elif _are_stateful(current):
                for part, own in zip(current, value, strict=True):
                    part.restore(own)
            else:
                object.__setattr__(self, name, value)  # it may be a frozen dataclass


def _are_stateful(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Stateful)


def _state_of(value: Any) -> Any:
    if _are_stateful(value):
        return [part.state() for part in value]
    return value.state() if isinstance(value, Stateful) else value


def widened(old: Any, fresh: Any) -> Any:
    """An old state, in the arrays of a fresh one that has room for more clients."""
    if isinstance(fresh, dict):
        return fresh | {key: widened(value, fresh.get(key)) for key, value in old.items()}
    if isinstance(fresh, Tensor | np.ndarray):
        fresh[tuple(map(slice, old.shape))] = old
        return fresh
    return old


def to_bytes(state: Any) -> bytes:
    """A safetensors file, followed by its SHA-256."""
    tensors: dict[str, Tensor] = {}
    seen: dict[int, tuple[dict[str, Any], object]] = {}

    def encoded(node: Any) -> Any:
        kind = type(node)
        if node is None or kind in (bool, int, float, str):
            return node
        if kind in _SEQUENCES.values() or kind is deque:
            return {"kind": kind.__name__, "items": list(map(encoded, node)), "most": getattr(node, "maxlen", None)}
        if kind in _MAPPINGS.values():
            return {"kind": kind.__name__, "items": [list(map(encoded, pair)) for pair in node.items()]}
        if kind in (Tensor, np.ndarray) and id(node) in seen:  # it must come back as one object, too
            return seen[id(node)][0]
        if kind in (Tensor, np.ndarray):
            seen[id(node)] = array(node), node
            return seen[id(node)][0]
        return array(node)

    def array(node: Any) -> dict[str, Any]:
        kind = type(node)
        if kind is Tensor and not (node.requires_grad or node.is_sparse):
            tensors[str(len(tensors))] = node.to("cpu", memory_format=torch.contiguous_format, copy=True)
            return {"kind": "tensor", "device": node.device.type, "place": len(tensors) - 1}
        if (kind is np.ndarray or isinstance(node, np.generic)) and node.dtype.kind in "biuf":
            return array(torch.from_numpy(np.array(node))) | {"kind": "array" if kind is np.ndarray else "scalar"}
        raise Unsavable(f"its state holds a {kind.__name__}")

    tree = json.dumps(encoded(state)).encode()
    content = safetensors.torch.save(tensors | {"tree": torch.frombuffer(bytearray(tree), dtype=torch.uint8)})
    return content + hashlib.sha256(content).digest()


def from_bytes(content: bytes) -> Any:
    if hashlib.sha256(memoryview(content)[:-32]).digest() != content[-32:]:
        raise ValueError("its checksum does not match")
    tensors, made = safetensors.torch.load(content[:-32]), dict[str, Any]()

    def decoded(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        kind = node["kind"]
        if "place" in node:
            if (place := str(node["place"])) not in made:
                tensor = tensors[place].clone()  # a clone is aligned
                made[place] = (
                    tensor.to(node["device"]) if kind == "tensor" else tensor.numpy()[... if kind == "array" else ()]
                )
            return made[place]
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]({decoded(key): decoded(value) for key, value in node["items"]})
        return (
            deque(map(decoded, node["items"]), node["most"])
            if kind == "deque"
            else _SEQUENCES[kind](map(decoded, node["items"]))
        )

    return decoded(json.loads(tensors["tree"].numpy().tobytes()))
