"""MNIST and the data sets that share its file format."""

import gzip
import math
import zlib
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from fedproof.core.errors import InputError, describe
from fedproof.kernels.jit import Array

from .dataset import Classes, Data, Dataset, Examples
from .published import locate

_FILES = [f"{part}-{content}-ubyte.gz" for part in ("train", "t10k") for content in ("images-idx3", "labels-idx1")]


class _IdxImages(Data):
    address: ClassVar[str]
    md5: ClassVar[tuple[str, ...]]
    class_names: ClassVar[tuple[str, ...]]

    mirror: str | None = None
    """A URL to download the publisher's files from, in place of the usual one."""

    def load(self) -> Dataset:
        checksums = {file: f"md5:{md5}" for file, md5 in zip(_FILES, self.md5, strict=True)}
        paths = locate(self.name, self.mirror or self.address, checksums)
        versions = tuple((path.stat().st_ctime_ns, path.stat().st_size) for path in paths)
        return _dataset(tuple(paths), self.class_names, versions)


class MNIST(_IdxImages):
    """70,000 handwritten digits of 28x28 pixels in [0, 1] (LeCun, Cortes and Burges)."""

    name: ClassVar[str] = "mnist"
    address: ClassVar[str] = "https://ossci-datasets.s3.amazonaws.com/mnist"
    md5: ClassVar[tuple[str, ...]] = (
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    class_names: ClassVar[tuple[str, ...]] = tuple("0123456789")


class FashionMNIST(_IdxImages):
    """70,000 pictures of clothes, of 28x28 pixels in [0, 1] (Xiao, Rasul and Vollgraf, 2017)."""

    name: ClassVar[str] = "fashion-mnist"
    address: ClassVar[str] = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
    md5: ClassVar[tuple[str, ...]] = (
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    class_names: ClassVar[tuple[str, ...]] = (
        "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
    )  # fmt: skip


@lru_cache(maxsize=2)
def _dataset(paths: tuple[Path, ...], class_names: tuple[str, ...], versions: object) -> Dataset:
    parts = []
    for image_path, label_path in (paths[:2], paths[2:]):
        images, labels = _read_idx(image_path, dimensions=3), _read_idx(label_path, dimensions=1)
        if len(labels) != len(images) or labels.max() >= len(class_names):
            raise InputError(f"{label_path} does not hold the labels of {image_path.name}; replace it")
        pixels = np.divide(images[:, None], 255, dtype=np.float32)
        parts.append(Examples(torch.from_numpy(pixels), torch.from_numpy(labels.astype(np.int64))))
    return Dataset(parts[0], parts[1], Classes(class_names))


def _read_idx(path: Path, dimensions: int) -> Array:
    try:
        content = gzip.decompress(path.read_bytes())
        magic, *shape = np.frombuffer(content, ">u4", count=1 + dimensions).tolist()
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions)
        if magic != 0x800 + dimensions or not 0 < len(values) == math.prod(shape):
            raise ValueError("its header does not describe its content")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is corrupt or unreadable ({describe(error)}); replace it") from error
    return values.reshape(shape)
