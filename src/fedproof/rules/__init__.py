"""Aggregation rules and pre-aggregators. Each works in a spec, and alone: `Krum(f=20)(updates)`."""

from fedproof.core.updates import Updates

from .base import Decision, PreAggregator, Prepared, Rule, ServerView
from .clip import Clip, TwoNormClip
from .coordinate import Meamed, Median, TrimmedMean
from .fltrust import FLTrust
from .krum import Bulyan, Krum, MultiKrum
from .mean import Mean
from .pipeline import Pipeline

__all__ = [
    "Bulyan", "Clip", "Decision", "FLTrust", "Krum", "Meamed", "Mean", "Median", "MultiKrum", "Pipeline",
    "PreAggregator", "Prepared", "Rule", "ServerView", "TrimmedMean", "TwoNormClip", "Updates",
]  # fmt: skip
