"""An ensemble's trained members: storing them, and collecting their votes."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from fedproof.core.errors import blamed_on
from fedproof.core.files import write_atomically
from fedproof.core.keys import Key
from fedproof.data.encoding import Encoder
from fedproof.kernels import threads
from fedproof.kernels.jit import Array
from fedproof.models import Model
from fedproof.training.engines import Engine, choose_engine
from fedproof.training.evaluation import scores
from fedproof.training.layout import Weights

from .folder import reading

Piece = TypeVar("Piece")

_FIXED_VOTE = 0


@dataclass(frozen=True)
class Member:
    tensors: dict[str, Tensor]  # what training changed, by name; empty if it failed, so that its vote is fixed
    encoder: Encoder | None
    votes: Array

    @classmethod
    def read(cls, path: Path) -> "Member | None":
        return reading(path, cls._parse)

    def save(self, path: Path) -> None:
        stored = {f"model/{name}": tensor for name, tensor in self.tensors.items()}
        stored["votes"] = torch.from_numpy(self.votes)
        if self.encoder:
            stored["encoder"] = torch.tensor(list(self.encoder.model_dump_json().encode()), dtype=torch.uint8)
        write_atomically(path, safetensors.torch.save(stored))

    @classmethod
    def _parse(cls, content: bytes) -> "Member":
        stored = safetensors.torch.load(content)
        votes, encoder = stored.pop("votes").numpy(), stored.pop("encoder", None)
        tensors = {name.removeprefix("model/"): tensor for name, tensor in stored.items()}
        return cls(tensors, None if encoder is None else Encoder.model_validate_json(encoder.numpy().tobytes()), votes)


class Workshop:
    """Builds the untrained model, once for each shape of input. Its weights follow from the seed alone."""

    def __init__(
        self, model: Model, vectors: Tensor | None, classes: int, seed: int, batch_sizes: Iterable[int] = ()
    ) -> None:
        self._model, self._vectors, self._classes, self._batch_sizes = model, vectors, classes, batch_sizes
        self._key, self._lock = Key(seed).at("model"), threading.Lock()
        self._built: dict[tuple[object, ...], tuple[Engine, Weights]] = {}

    def blank(self, x: Tensor) -> tuple[Engine, Weights]:
        with self._lock:
            if (kind := (x.shape[1:], x.device)) not in self._built:
                with blamed_on("model"), self._key.seeding_globals():
                    module = self._model.make_afresh(x[[0, 0]].cpu(), self._classes, self._vectors)
                with torch.enable_grad():
                    engine = choose_engine(module.to(x.device), x[[0, 0]], self._classes, self._batch_sizes)
                self._built[kind] = engine, engine.layout.read(module)
            return self._built[kind]

    def member(self, model: Weights | None, encoder: Encoder | None, x: Tensor) -> Member:
        tensors = {}
        if model and all(part.isfinite().all() for part in model.parts):
            tensors = {name: view.cpu().clone() for name, view in self.blank(x)[0].layout.named(model).items()}
        return Member(tensors, encoder, self.votes(tensors, x))

    def votes(self, tensors: dict[str, Tensor], x: Tensor) -> Array:
        """A member always votes. Where it has no finite answer, its vote is fixed."""
        if not tensors:
            return np.full(len(x), _FIXED_VOTE, np.int16)
        engine, blank = self.blank(x)
        model = Weights(*map(torch.empty_like, blank.parts))
        for name, view in engine.layout.named(model).items():
            view.copy_(tensors[name])
        with torch.no_grad():
            values = scores(engine, model, x)
        return values.argmax(dim=1).where(values.isfinite().all(dim=1), _FIXED_VOTE).short().cpu().numpy()


def each_member(work: Callable[[Piece], object], members: Sequence[Piece], engine: Engine) -> None:
    """A member on each core, which leaves none idle. Only the tuned engine can be shared in that way."""

    def on_one_core(member: Piece) -> None:
        with threads.claimed(1):
            work(member)

    with threads.claimed():
        if engine.name == "tuned" and len(members) >= threads.available():
            threads.spread(on_one_core, members)
        else:
            for member in members:
                work(member)
