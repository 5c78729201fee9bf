"""Published sets of colour and tissue pictures."""

import pickle
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from fedproof.core.errors import InputError, describe
from fedproof.kernels.jit import Array

from . import published
from .dataset import Classes, Data, Dataset, Examples, split
from .images import Images

_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
_OBJECTS = Classes(("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"))
_TISSUES = Classes(
    ("01_TUMOR", "02_STROMA", "03_COMPLEX", "04_LYMPHO", "05_DEBRIS", "06_MUCOSA", "07_ADIPOSE", "08_EMPTY")
)


class CIFAR10(Data):
    """60,000 colour pictures of 32x32 pixels in [0, 1] (Krizhevsky, 2009), from the binary or the Python version."""

    name: ClassVar[str] = "cifar-10"
    archive: ClassVar = published.Archive(
        "https://www.cs.toronto.edu/~kriz", "cifar-10-binary.tar.gz", "md5:c32a1d4ab5d03f1284b67883e8d87530"
    )

    mirror: str | None = None
    """A URL to download the publisher's archive from, in place of the usual one."""

    def load(self) -> Dataset:
        binary = [f"{batch}.bin" for batch in _BATCHES]
        paths = published.all_local(self.name, [f"**/{file}" for file in binary])
        paths = paths or published.all_local(self.name, [f"**/{file}" for file in _BATCHES])
        paths = paths or self.archive.unpack(
            self.name, [f"cifar-10-batches-bin/{file}" for file in binary], self.mirror
        )
        return _cifar(tuple(map(published.version, paths)))


class CHMNIST(Data):
    """5,000 tiles of colorectal tissue in 8 classes, in grey and of 64x64 pixels in [0, 1] (Kather et al., 2016).

    It reads the folder Kather_texture_2016_image_tiles_5000, from zenodo.org/records/53169, or hmnist_64_64_L.csv.
    """

    name: ClassVar[str] = "ch-mnist"

    path: str | None = None
    """That folder or file, or a folder that holds it. Left out: $FEDPROOF_DATA/ch-mnist."""

    def load(self) -> Dataset:
        place = Path(self.path).expanduser() if self.path else published.folder(self.name)
        if place and (tables := [place] if place.is_file() else sorted(place.rglob("hmnist_64_64_L.csv"))):
            return _tissue_table(published.version(tables[0]))
        if place and (tumours := sorted(place.rglob(_TISSUES[0]))):
            return Images(path=tumours[0].parent, size=64, grey=True).load()
        raise InputError(
            f"{place or '$FEDPROOF_DATA/ch-mnist'} holds neither the tiles nor hmnist_64_64_L.csv; unpack"
            " Kather_texture_2016_image_tiles_5000.zip from zenodo.org/records/53169 there, or set `path`"
        )


class _ArraysOnly(pickle.Unpickler):
    """It builds NumPy arrays and plain values, and so can't be made to run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "numpy" or name not in ("_reconstruct", "ndarray", "dtype"):
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return np.empty(0).__reduce__()[0] if name == "_reconstruct" else getattr(np, name)


@lru_cache(maxsize=1)
def _cifar(versions: tuple[tuple[Path, int, int], ...]) -> Dataset:
    records = [_records(path) for path, _, _ in versions]
    train, test = (_examples(part[:, 1:], part[:, 0], (3, 32, 32)) for part in (np.vstack(records[:-1]), records[-1]))
    return Dataset(train, test, _OBJECTS)


def _records(path: Path) -> Array:
    """A label, then the red, green and blue planes."""
    try:
        if path.suffix == ".bin":
            values = np.fromfile(path, np.uint8)
        else:
            with path.open("rb") as file:
                batch = _ArraysOnly(file, encoding="bytes").load()
            values = np.column_stack([np.array(batch[b"labels"], np.uint8), batch[b"data"]])
        if (records := values.reshape(-1, 3073))[:, 0].max() >= len(_OBJECTS):
            raise ValueError("a label is above 9")
    except (OSError, ValueError, KeyError, TypeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is not a batch of CIFAR-10 ({describe(error)}); replace it") from error
    return records


@lru_cache(maxsize=1)
def _tissue_table(version: tuple[Path, int, int]) -> Dataset:
    try:
        table = np.loadtxt(version[0], np.uint8, delimiter=",", skiprows=1, ndmin=2)
        if table.shape[1] != 64 * 64 + 1 or not np.isin(table[:, -1], range(1, 9)).all():
            raise ValueError("it should have 4,096 pixels and then a label from 1 to 8")
    except (OSError, ValueError) as error:
        raise InputError(f"{version[0]} is not CH-MNIST's table ({describe(error)})") from error
    return Dataset(*split(_examples(table[:, :-1], table[:, -1] - 1, (1, 64, 64))), _TISSUES)


def _examples(pixels: Array, labels: Array, shape: tuple[int, ...]) -> Examples:
    x = np.divide(pixels, 255, dtype=np.float32).reshape(-1, *shape)
    return Examples(torch.from_numpy(x), torch.from_numpy(labels.astype(np.int64)))
