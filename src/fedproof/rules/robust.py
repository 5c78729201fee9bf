"""The pipeline that did best in our search. docs/leaderboard.md has the method."""

from typing import ClassVar

from fedproof.core.updates import Updates

from .base import Decision, HonestMajority, ServerView
from .clip import Clip
from .pipeline import Pipeline
from .spectral import DnC


class Robust(HonestMajority):
    """Our recommendation where there is no trusted data: clip, then dnc on all coordinates.

    It has no threshold to scale and draws nothing. All clients count equally.
    """

    name: ClassVar[str] = "robust"
    compares_pairs: ClassVar[bool] = True

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        return Pipeline(Clip(), DnC(coordinates=updates.d)).decide(updates, server)
