"""The pipeline that did best in our search. docs/leaderboard.md has the method."""

from typing import ClassVar

from fedproof.core.updates import Updates

from .base import Decision, HonestMajority, ServerView
from .clip import ARC
from .pipeline import Pipeline
from .spectral import CAF


class Robust(HonestMajority):
    """Our recommendation where there is no trusted data: arc, then caf. It has no threshold to scale."""

    name: ClassVar[str] = "robust"
    compares_pairs: ClassVar[bool] = True

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        return Pipeline(ARC(), CAF()).decide(updates, server)
