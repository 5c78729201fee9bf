"""MNIST and the data sets that share its file format."""

import gzip
import math
import zlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits
from typing import ClassVar, Literal

import numpy as np
import torch

from fedproof.core.errors import InputError, describe
from fedproof.kernels.jit import Array

from .dataset import Classes, Data, Dataset, Examples, Sites
from .published import Archive, all_local, locate, version

_IDX_TYPES = {"u1": 0x800, ">i4": 0xC00}
_FILES = [f"{part}-{content}-ubyte.gz" for part in ("train", "t10k") for content in ("images-idx3", "labels-idx1")]


_QMNIST = "https://raw.githubusercontent.com/facebookresearch/qmnist/master"
_QMNIST_LABELS = {"qmnist-train-labels-idx2-int.gz": "md5:0058f8dd561b90ffdd0f734c6a30e5e4"}


class _IdxImages(Data):
    address: ClassVar[str]
    md5: ClassVar[tuple[str, ...]]
    class_names: ClassVar[tuple[str, ...]]

    mirror: str | None = None
    """A URL to download the publisher's files from, in place of the usual one."""

    def load(self) -> Dataset:
        checksums = {file: f"md5:{md5}" for file, md5 in zip(_FILES, self.md5, strict=True)}
        paths = locate(self.name, self.mirror or self.address, checksums)
        return _dataset(tuple(paths), self.class_names, tuple(map(version, paths)))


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

    writers: bool = False
    """Make the 539 writers the clients, by QMNIST's ids (Yadav and Bottou, 2019). The test set has other writers."""

    def load(self) -> Dataset:
        dataset = super().load()
        if not self.writers:
            return dataset
        (path,) = locate("qmnist", self.mirror or _QMNIST, _QMNIST_LABELS)
        return _by_writer(dataset, path, version(path))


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


class EMNIST(Data):
    """Handwritten digits and letters in MNIST's form (Cohen, Afshar, Tapson and van Schaik, 2017)."""

    name: ClassVar[str] = "emnist"
    archive: ClassVar = Archive(
        "https://biometrics.nist.gov/cs_links/EMNIST", "gzip.zip", "md5:58c8d27c78d21e728a6bc7b3cc06412e"
    )

    split: Literal["digits", "letters", "balanced", "bymerge", "byclass", "mnist"] = "digits"
    """Which of the publisher's sets."""
    mirror: str | None = None
    """A URL to download the publisher's archive from, in place of the usual one."""

    def load(self) -> Dataset:
        files = [f"emnist-{self.split}-{file.replace('t10k', 'test')}" for file in _FILES]
        paths = all_local(self.name, files) or self.archive.unpack(self.name, [f"gzip/{f}" for f in files], self.mirror)
        merged = digits + ascii_uppercase + "abdefghnqrt"
        names = {
            "letters": ascii_uppercase,
            "balanced": merged,
            "bymerge": merged,
            "byclass": merged[:36] + ascii_lowercase,
        }
        return _dataset(
            tuple(paths),
            tuple(names.get(self.split, digits)),
            tuple(map(version, paths)),
            True,
            self.split == "letters",
        )


@lru_cache(maxsize=2)
def _dataset(
    paths: tuple[Path, ...],
    class_names: tuple[str, ...],
    versions: object,
    transposed: bool = False,
    from_one: bool = False,
) -> Dataset:
    parts = []
    for image_path, label_path in (paths[:2], paths[2:]):
        images, labels = _read_idx(image_path, dimensions=3), _read_idx(label_path, dimensions=1)
        images, labels = images.mT if transposed else images, labels - np.uint8(from_one)
        if len(labels) != len(images) or labels.max() >= len(class_names):
            raise InputError(f"{label_path} does not hold the labels of {image_path.name}; replace it")
        pixels = np.divide(images[:, None], 255, dtype=np.float32, order="C")
        parts.append(Examples(torch.from_numpy(pixels), torch.from_numpy(labels.astype(np.int64))))
    return Dataset(parts[0], parts[1], Classes(class_names))


@lru_cache(maxsize=1)
def _by_writer(dataset: Dataset, path: Path, version: object) -> Dataset:
    table = _read_idx(path, dimensions=2, kind=">i4")  # the digit, the NIST series, the writer and more
    if not np.array_equal(table[:, 0], dataset.train.y):
        raise InputError(f"{path} does not describe MNIST's training images; replace it")
    ids, owners = np.unique(table[:, 2], return_inverse=True)
    return replace(dataset, sites=Sites(tuple(ids.tolist()), owners, np.full(len(dataset.test), -1)))


def _read_idx(path: Path, dimensions: int, kind: str = "u1") -> Array:
    try:
        content = gzip.decompress(path.read_bytes())
        magic, *shape = np.frombuffer(content, ">u4", count=1 + dimensions).tolist()
        values = np.frombuffer(content, kind, offset=4 + 4 * dimensions)
        if magic != _IDX_TYPES[kind] + dimensions or not 0 < len(values) == math.prod(shape):
            raise ValueError("its header does not describe its content")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is corrupt or unreadable ({describe(error)}); replace it") from error
    return values.reshape(shape)
