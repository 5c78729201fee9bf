"""Data sets, and ways to divide them among clients."""

from .bundled import BreastCancer, Digits
from .dataset import Data, Dataset, Examples
from .holdout import Holdout
from .mnist import MNIST, FashionMNIST
from .partitions import IID, Dirichlet, Holdings, LabelGroups, Partition, Shards

__all__ = [
    "IID", "MNIST", "BreastCancer", "Data", "Dataset", "Digits", "Dirichlet", "Examples", "FashionMNIST",
    "Holdings", "Holdout", "LabelGroups", "Partition", "Shards",
]  # fmt: skip
