"""Data sets, ways to divide them among clients, and honest differences between clients."""

from .bundled import BreastCancer, Digits
from .dataset import Data, Dataset, Examples
from .femnist import FEMNIST
from .files import NPZ
from .holdout import Holdout
from .images import Images
from .mnist import EMNIST, MNIST, FashionMNIST
from .partitions import IID, Dirichlet, Holdings, LabelGroups, Natural, Partition, Shards
from .pictures import CHMNIST, CIFAR10
from .proxy import Proxy
from .rare import RareClass
from .shifts import Affine, Boundary, Contrast, Noise, Rotation, Shift
from .table import Table
from .text import DBpedia, Text

__all__ = [
    "CHMNIST", "CIFAR10", "EMNIST", "FEMNIST", "IID", "MNIST", "NPZ", "Affine", "Boundary", "BreastCancer", "Contrast",
    "DBpedia", "Data", "Dataset", "Digits", "Dirichlet", "Examples", "FashionMNIST", "Holdings", "Holdout", "Images",
    "LabelGroups", "Natural", "Noise", "Partition", "Proxy", "RareClass", "Rotation", "Shards", "Shift", "Table",
    "Text",
]  # fmt: skip
