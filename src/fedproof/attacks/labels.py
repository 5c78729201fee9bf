"""Attacks on labels."""

from typing import ClassVar

from fedproof.data import Examples

from .base import DataAttack


class LabelFlip(DataAttack):
    """Train with each label l replaced by classes - 1 - l (Fang et al., 2020)."""

    name: ClassVar[str] = "label-flip"

    def poison(self, batch: Examples, classes: int) -> Examples:
        return Examples(batch.x, classes - 1 - batch.y)
