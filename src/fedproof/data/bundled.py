"""The small data sets that come with scikit-learn and need no network."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from .dataset import Cells, Classes, Data, Dataset, Examples, split
from .encoding import columns_of


class Digits(Data):
    """1,797 handwritten digits of 8x8 pixels in [0, 1] (Alpaydin and Kaynak, UCI). Needs no network."""

    name: ClassVar[str] = "digits"

    def load(self) -> Dataset:
        return _digits()


class BreastCancer(Data):
    """569 tumours with 30 standardised features (Wolberg, Street and Mangasarian, UCI). Needs no network."""

    name: ClassVar[str] = "breast-cancer"

    def load(self) -> Dataset:
        return _breast_cancer()


@cache
def _digits() -> Dataset:
    raw = _read("digits.csv.gz", header_lines=0)
    return Dataset(*split(Examples(raw.x.reshape(-1, 1, 8, 8) / 16, raw.y)), Classes("0123456789"))


@cache
def _breast_cancer() -> Dataset:
    parts = split(_read("breast_cancer.csv", header_lines=1))
    deviation, mean = torch.std_mean(parts[0].x, dim=0)
    train, test = (Examples((part.x - mean) / deviation, part.y) for part in parts)
    cells = Cells(columns_of(train.x.numpy()), columns_of(test.x.numpy()))  # standardising again undoes this scaling
    return Dataset(train, test, Classes(("malignant", "benign")), cells=cells)


def _read(file: str, header_lines: int) -> Examples:
    # Importing scikit-learn would take longer than a small run does.
    package = find_spec("sklearn")
    assert package and package.origin
    path = Path(package.origin).parent / "datasets" / "data" / file
    table = torch.from_numpy(np.loadtxt(path, np.float32, delimiter=",", skiprows=header_lines))
    return Examples(table[:, :-1], table[:, -1].long())
