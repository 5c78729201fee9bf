"""Attacks on labels."""

from typing import ClassVar, Self

from pydantic import model_validator

from fedproof.core.errors import InputError
from fedproof.data import Examples
from fedproof.data.dataset import ClassPair, Label

from .base import Coalition, DataAttack, PoisonerView


class LabelFlip(DataAttack):
    """Train with each label l replaced by classes - 1 - l (Fang et al., 2020), or with one class as another."""

    name: ClassVar[str] = "label-flip"

    source: Label | None = None
    """Relabel only this class ..."""
    target: Label | None = None
    """... as this one."""

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.source is None) != (self.target is None):
            raise InputError("give both `source` and `target`, or neither")
        return self

    @property
    def victim(self) -> Label | None:
        return self.source

    def check(self, coalition: Coalition) -> None:
        if self.source is not None and self.target is not None:
            coalition.domain.classes.numbers_of((self.source, self.target))

    def poison(self, examples: Examples, view: PoisonerView) -> Examples:
        classes = view.coalition.domain.classes
        if self.source is None or self.target is None:
            return Examples(examples.x, len(classes) - 1 - examples.y)
        source, target = classes.numbers_of((self.source, self.target))
        return Examples(examples.x, examples.y.masked_fill(examples.y == source, target))


class LabelSwap(DataAttack):
    """Train with the labels of two classes exchanged."""

    name: ClassVar[str] = "label-swap"

    classes: ClassPair | None = None
    """The two classes. Left out: the first two."""

    def check(self, coalition: Coalition) -> None:
        coalition.domain.classes.numbers_of(self.classes or ())

    def poison(self, examples: Examples, view: PoisonerView) -> Examples:
        first, second = view.coalition.domain.classes.numbers_of(self.classes) if self.classes else (0, 1)
        labels = examples.y
        return Examples(examples.x, labels.masked_fill(labels == first, second).masked_fill(labels == second, first))
