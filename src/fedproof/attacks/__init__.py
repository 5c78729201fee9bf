"""Attacks on data, on updates and on the network."""

from .alie import ALIE
from .backdoor import Backdoor
from .base import Attack, AttackerView, ClientAttack, DataAttack, InformedAttack, PoisonerView, UpdateAttack
from .crude import Gaussian, Noise, NonFinite, SignFlip
from .fang import FangKrum, FangTrim
from .fgsm import FGSM
from .labels import LabelFlip, LabelSwap
from .masking import GradientMasking
from .network import NetworkAttack, OracleDrop, RandomDrop, Replay, TargetedDrop

__all__ = [
    "ALIE",
    "FGSM",
    "Attack",
    "AttackerView",
    "Backdoor",
    "ClientAttack",
    "DataAttack",
    "FangKrum",
    "FangTrim",
    "Gaussian",
    "GradientMasking",
    "InformedAttack",
    "LabelFlip",
    "LabelSwap",
    "NetworkAttack",
    "Noise",
    "NonFinite",
    "OracleDrop",
    "PoisonerView",
    "RandomDrop",
    "Replay",
    "SignFlip",
    "TargetedDrop",
    "UpdateAttack",
]  # fmt: skip
