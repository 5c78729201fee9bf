"""Sending an experiment to a worker that shares no disk with us.

Whatever is large or lives in a file goes into a parcel, named by its content. The experiment itself only names its
parcels, so a worker needs each of them once.
"""

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
from torch import Tensor

from fedproof.core import own_code
from fedproof.core.errors import InputError, describe, located
from fedproof.core.settings import Table
from fedproof.data import Data, Dataset
from fedproof.runs.experiment import Experiment
from fedproof.runs.fingerprint import software
from fedproof.runs.spec import PATH_KEYS

_MOST_KEPT = 64

_opened: dict[str, Any] = {}  # on a worker
_opening = threading.Lock()


@dataclass(frozen=True)
class Label:
    digest: str
    member: str = ""  # of a parcel of files: one of them, and any name in it


@dataclass(frozen=True)
class Missing:
    """A worker's answer if it lacks some parcels."""

    digests: list[str]


@dataclass(frozen=True)
class Order:
    """Call `work(experiment, *arguments)`."""

    work: Callable[..., Any]
    table: Table
    arguments: tuple[Any, ...]
    software: list[str]


class Loaded(Data):
    """Data that was read on another machine."""

    dataset: Dataset
    vectors: Tensor | None

    def load(self) -> Dataset:
        return self.dataset

    def word_vectors(self) -> Tensor | None:
        return self.vectors


class Packer:
    def __init__(self) -> None:
        self.parcels: dict[str, bytes] = {}
        self._known: dict[object, tuple[str, object]] = {}  # with the object, so that its id stays taken

    def order(self, work: Callable[..., Any], experiment: Experiment, *arguments: Any) -> Order:
        dataset, vectors = experiment.data.load(), experiment.data.word_vectors()
        data = self._label(dataset.digest, lambda: Loaded(dataset=dataset, vectors=vectors))
        table = {key: value for key, value in experiment.table().items() if key != "data"}
        return Order(work, self._packed(table, "") | {"data": data}, arguments, software())

    def _packed(self, node: Any, key: str) -> Any:
        if isinstance(node, dict):
            return {name: self._packed(value, name) for name, value in node.items()}
        if isinstance(node, list):
            return [self._packed(entry, key) for entry in node]
        if own_code.is_reference(node):
            path, name = own_code.split(node)
            return self._label(path, lambda: _Files(own_code.bundle(path)), f"{path.name}:{name}")
        if isinstance(node, str) and key in PATH_KEYS and (path := Path(node).expanduser()).is_file():
            return self._label(path, lambda: _Files({path.name: path.read_bytes()}), path.name)
        return node if isinstance(node, str | int | float | None) else self._label(id(node), lambda: node)

    def _label(self, identity: object, make: Callable[[], Any], member: str = "") -> Label:
        if identity not in self._known:
            content = make()
            try:
                with _local_modules_by_value():
                    parcel = cloudpickle.dumps(content)
            except Exception as error:
                raise InputError(
                    f"{own_code.name_of(content)} can't be sent to a worker ({describe(error)})"
                ) from error
            self._known[identity] = (digest := hashlib.sha256(parcel).hexdigest()), content
            self.parcels[digest] = parcel
        return Label(self._known[identity][0], member)


@dataclass(frozen=True)
class _Files:
    contents: dict[str, bytes]


def labels_in(node: Any) -> Iterator[Label]:
    if isinstance(node, Label):
        yield node
    elif isinstance(node, dict | list):
        yield from (
            label for entry in (node.values() if isinstance(node, dict) else node) for label in labels_in(entry)
        )


def receive(parcels: Mapping[str, bytes]) -> None:
    with _opening:
        for digest in parcels.keys() - _opened.keys():
            _opened[digest] = content = cloudpickle.loads(parcels[digest])
            for name, data in content.contents.items() if isinstance(content, _Files) else ():
                (path := Path(_shelf().name, digest, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
        forget(list(_opened)[: -max(_MOST_KEPT, len(parcels))])


def forget(digests: list[str]) -> None:
    for digest in digests:
        _opened.pop(digest, None)


def fulfil(order: Order, parcels: Mapping[str, bytes]) -> Any:
    """On a worker."""
    if order.software != software():
        raise InputError("a worker has another fedproof, torch, NumPy or Numba than this machine; install the same")
    receive(parcels)
    if lacking := sorted({label.digest for label in labels_in(order.table)} - (held := dict(_opened)).keys()):
        return Missing(lacking)

    def unpacked(node: Any) -> Any:
        if isinstance(node, Label):
            return str(Path(_shelf().name, node.digest, node.member)) if node.member else held[node.digest]
        if isinstance(node, dict):
            return {name: unpacked(value) for name, value in node.items()}
        return list(map(unpacked, node)) if isinstance(node, list) else node

    with _opening:  # those in use are forgotten last
        _opened.update(
            {label.digest: _opened.pop(label.digest, held[label.digest]) for label in set(labels_in(order.table))}
        )
    try:
        return order.work(Experiment(**unpacked(order.table)), *order.arguments)
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # one that can't be unpickled would break the executor
        raise RuntimeError(f"on a worker, {located(error)}") from None


@cache
def _shelf() -> "TemporaryDirectory[str]":
    return TemporaryDirectory(prefix="fedproof-")


@contextmanager
def _local_modules_by_value() -> Iterator[None]:
    """A worker can import only what is installed."""
    modules = [
        each for each in own_code.local_modules() if each.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
