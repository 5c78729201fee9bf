"""Aggregation rules and pre-aggregators. Each works in a spec, and alone: `Krum(f=20)(updates)`."""

from fedproof.core.updates import Updates

from .base import Decision, PreAggregator, Prepared, Rule, ServerView
from .centres import CenteredClipping, GeometricMedian
from .clip import ARC, Clip, TwoNormClip
from .coordinate import Meamed, Median, TrimmedMean
from .cosines import FLAME, FoolsGold
from .fltrust import FLTrust
from .krum import Bulyan, Krum, MultiKrum
from .mean import Mean
from .mixing import NNM, Bucketing
from .noise import Noise
from .pipeline import Pipeline
from .rejection import ERR, LFR, Union
from .robust import Robust
from .signs import RLR, SignGuard
from .spectral import CAF, DnC
from .subsets import MDA, SMEA

__all__ = [
    "ARC", "CAF", "ERR", "FLAME", "LFR", "MDA", "NNM", "RLR", "SMEA", "Bucketing", "Bulyan", "CenteredClipping", "Clip",
    "Decision", "DnC", "FLTrust", "FoolsGold", "GeometricMedian", "Krum", "Meamed", "Mean", "Median", "MultiKrum",
    "Noise", "Pipeline", "PreAggregator", "Prepared", "Robust", "Rule", "ServerView", "SignGuard", "TrimmedMean",
    "TwoNormClip", "Union", "Updates",
]  # fmt: skip
