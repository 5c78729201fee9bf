"""Attacks on data, on updates and on the network."""

from .alie import ALIE
from .back_gradient import BackGradient
from .backdoor import DBA, Backdoor, Neurotoxin
from .base import Attack, AttackerView, ClientAttack, DataAttack, InformedAttack, PoisonerView, UpdateAttack
from .blind import MPAF, FreeRider, PoisonedFL
from .buffers import Statistics
from .crude import Gaussian, Noise, NonFinite, SignFlip
from .fang import FangKrum, FangTrim
from .fgsm import FGSM
from .fltrust import FLTrustAdaptive
from .labels import LabelFlip, LabelSwap
from .masking import GradientMasking
from .network import NetworkAttack, OracleDrop, RandomDrop, Replay, TargetedDrop
from .statistical import IPM, Mimic, MinMax, MinSum
from .tailored import Tailored

__all__ = [
    "ALIE", "DBA", "FGSM", "IPM", "MPAF", "Attack", "AttackerView", "BackGradient", "Backdoor", "ClientAttack",
    "DataAttack", "FLTrustAdaptive", "FangKrum", "FangTrim", "FreeRider", "Gaussian", "GradientMasking",
    "InformedAttack", "LabelFlip", "LabelSwap", "Mimic", "MinMax", "MinSum", "NetworkAttack", "Neurotoxin", "Noise",
    "NonFinite", "OracleDrop", "PoisonedFL", "PoisonerView", "RandomDrop", "Replay", "SignFlip", "Statistics",
    "Tailored", "TargetedDrop", "UpdateAttack",
]  # fmt: skip
