"""LEAF's FEMNIST: characters by writer."""

import json
from functools import lru_cache
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits
from typing import ClassVar
from zipfile import BadZipFile

import numpy as np
import torch

from fedproof.core.errors import InputError, describe
from fedproof.kernels.jit import Array

from . import published
from .dataset import Classes, Data, Dataset, Examples, Sites

Part = tuple[Array, Array, Array]  # pixels, labels and writers

_CLASSES = Classes(digits + ascii_uppercase + ascii_lowercase)


class FEMNIST(Data):
    """Digits and letters of 28x28 pixels in [0, 1], with their writers as clients (Caldas et al., 2018).

    LEAF offers no download: its preprocess.sh writes the folders train and test, of JSON files. An npz file with the
    arrays x (uint8), y, writer and is_test also serves.
    """

    name: ClassVar[str] = "femnist"

    path: str | None = None
    """The folder that holds them. Left out: $FEDPROOF_DATA/femnist."""
    invert: bool = False
    """Make the background black, as MNIST's is. LEAF's is white."""

    def load(self) -> Dataset:
        folder = Path(self.path).expanduser() if self.path else published.folder(self.name)
        found = [sorted(folder.glob(pattern)) if folder else [] for pattern in ("train/*.json", "test/*.json", "*.npz")]
        paths = found[0] + found[1] if found[0] and found[1] else found[2][:1]
        if not paths:
            raise InputError(
                f"{folder or '$FEDPROOF_DATA/femnist'} holds neither LEAF's folders train and test nor an npz file;"
                " make them with data/femnist/preprocess.sh of github.com/TalwalkarLab/leaf, and set `path`"
            )
        return _dataset(tuple(paths), tuple(map(published.version, paths)), self.invert)


@lru_cache(maxsize=1)
def _dataset(paths: tuple[Path, ...], versions: object, invert: bool) -> Dataset:
    train: list[Part] = []
    test: list[Part] = []
    for path in paths:
        try:
            x, y, writers, held_out = _arrays(path) if path.suffix == ".npz" else _shard(path)
            if not (len(x) == len(y) == len(writers) == len(held_out) and ((y >= 0) & (y < len(_CLASSES))).all()):
                raise ValueError("its images, labels and writers do not match")
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(f"{path} is not in FEMNIST's form ({describe(error)})") from error
        for parts, rows in [(train, ~held_out), (test, held_out)]:
            parts.append((x[rows], y[rows], writers[rows]))
    joined = [[np.concatenate(arrays) for arrays in zip(*parts, strict=True)] for parts in (train, test)]
    if not all(len(y) for _, y, _ in joined):
        raise InputError(f"{paths[0].parent} lacks training or test examples")
    ids, owners = np.unique(joined[0][2], return_inverse=True)
    places = {writer: place for place, writer in enumerate(ids.tolist())}
    sites = Sites(tuple(places), owners, np.array([places.get(writer, -1) for writer in joined[1][2].tolist()]))
    examples = [Examples(torch.from_numpy(1 - x if invert else x), torch.from_numpy(y)) for x, y, _ in joined]
    return Dataset(examples[0], examples[1], _CLASSES, sites)


def _shard(path: Path) -> tuple[Array, Array, Array, Array]:
    users = json.loads(path.read_bytes())["user_data"]
    x = np.array([image for own in users.values() for image in own["x"]], np.float32).reshape(-1, 1, 28, 28)
    y = np.array([label for own in users.values() for label in own["y"]], np.int64)
    writers = np.array([user for user, own in users.items() for _ in own["y"]], str)
    return x, y, writers, np.full(len(y), path.parent.name == "test")


def _arrays(path: Path) -> tuple[Array, Array, Array, Array]:
    with np.load(path) as archive:
        if (pixels := archive["x"]).dtype != np.uint8:
            raise ValueError(f"x should be uint8, not {pixels.dtype}")
        x = np.divide(pixels.reshape(-1, 1, 28, 28), 255, dtype=np.float32)
        return x, archive["y"].astype(np.int64), archive["writer"].astype(str), archive["is_test"].astype(bool)
