"""Data sets, ways to divide them among clients, and honest differences between clients."""

from .bundled import BreastCancer, Digits
from .dataset import Data, Dataset, Examples
from .files import NPZ
from .holdout import Holdout
from .mnist import MNIST, FashionMNIST
from .partitions import IID, Dirichlet, Holdings, LabelGroups, Natural, Partition, Shards
from .shifts import Affine, Boundary, Contrast, Noise, Rotation, Shift
from .table import Table

__all__ = [
    "IID", "MNIST", "NPZ", "Affine", "Boundary", "BreastCancer", "Contrast", "Data", "Dataset", "Digits", "Dirichlet",
    "Examples", "FashionMNIST", "Holdings", "Holdout", "LabelGroups", "Natural", "Noise", "Partition", "Rotation",
    "Shards", "Shift", "Table",
]  # fmt: skip
