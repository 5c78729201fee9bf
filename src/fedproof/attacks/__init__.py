"""Attacks on data and on updates."""

from .alie import ALIE
from .base import Attack, AttackerView, DataAttack, InformedAttack, UpdateAttack
from .crude import Gaussian, Noise, NonFinite, SignFlip
from .fang import FangKrum, FangTrim
from .labels import LabelFlip

__all__ = [
    "ALIE", "Attack", "AttackerView", "DataAttack", "FangKrum", "FangTrim", "Gaussian", "InformedAttack",
    "LabelFlip", "Noise", "NonFinite", "SignFlip", "UpdateAttack",
]  # fmt: skip
