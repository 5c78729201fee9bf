"""A name for a run that changes with anything that could change its result."""

import hashlib
import json
import platform
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch

from fedproof.core import own_code

from .experiment import Experiment
from .setup import Setup
from .spec import holds_objects


def fingerprint(setup: Setup, keep: str, experiment: Experiment | None = None) -> str | None:
    """None if the spec holds Python objects other than data: nothing can vouch for what they do.

    `experiment` takes the place of the setup's own.
    """
    table = (experiment or setup.experiment).table() | {"data": setup.dataset.digest, "device": setup.device.type}
    if holds_objects(table):
        return None
    content = hashlib.sha256(
        json.dumps(
            [_with_sources(table), keep, software(), torch.__version__, platform.machine()], sort_keys=True
        ).encode()
    )
    if (vectors := setup.experiment.data.word_vectors()) is not None:
        content.update(vectors.numpy().tobytes())
    for tensor in setup.module.state_dict().values():  # they may come from a file
        content.update(tensor.cpu().contiguous().numpy().data)
    return content.hexdigest()[:24]


def own_files(node: Any) -> set[Path]:
    """The user's Python files that a part of a spec names."""
    if isinstance(node, dict | list):
        return {path for entry in (node.values() if isinstance(node, dict) else node) for path in own_files(entry)}
    return {own_code.split(node)[0]} if own_code.is_reference(node) else set()


def sources_of(table: Any) -> str:
    """It changes with the user's files that this part of a spec names."""
    return hashlib.sha256(json.dumps(_with_sources(table), sort_keys=True).encode()).hexdigest()


def _with_sources(node: Any, key: str = "") -> Any:
    if isinstance(node, dict):
        return {name: _with_sources(value, name) for name, value in node.items()}
    if isinstance(node, list):
        return [_with_sources(entry) for entry in node]
    if own_code.is_reference(node) and (path := own_code.split(node)[0]).is_file():
        return [own_code.split(node)[1], own_code.digest(path)]
    if isinstance(node, str) and key == "path" and Path(node).is_file():
        return hashlib.sha256(Path(node).read_bytes()).hexdigest()
    return node


@cache
def software() -> list[str]:
    """fedproof counts by its source, since a checkout changes without a new version number."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return [hashlib.sha256(source).hexdigest(), torch.__version__.partition("+")[0], np.__version__, numba.__version__]
