"""Attacks on data and on updates."""

from .alie import ALIE
from .base import Attack, AttackerView, DataAttack, InformedAttack, PoisonerView, UpdateAttack
from .crude import Gaussian, Noise, NonFinite, SignFlip
from .fang import FangKrum, FangTrim
from .fgsm import FGSM
from .labels import LabelFlip, LabelSwap

__all__ = [
    "ALIE", "FGSM", "Attack", "AttackerView", "DataAttack", "FangKrum", "FangTrim", "Gaussian", "InformedAttack",
    "LabelFlip", "LabelSwap", "Noise", "NonFinite", "PoisonerView", "SignFlip", "UpdateAttack",
]  # fmt: skip
