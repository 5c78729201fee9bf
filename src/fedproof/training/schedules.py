"""How the clients' learning rate changes over the rounds."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar

from pydantic import Field

from fedproof.core.component import Component
from fedproof.core.settings import Count, OneOrMore, Share

Factor = Annotated[float, Field(gt=0, le=1)]


class Schedule(Component):
    kind: ClassVar[str] = "schedule"

    @abstractmethod
    def scale(self, done: int, rounds: int) -> float:
        """What the rate is multiplied by once `done` of the rounds are done."""


class Constant(Schedule):
    """Keep the rate."""

    name: ClassVar[str] = "constant"

    def scale(self, done: int, rounds: int) -> float:
        return 1.0


class Step(Schedule):
    """Multiply the rate by a factor after each of some rounds."""

    name: ClassVar[str] = "step"

    after: Annotated[tuple[Count, ...], OneOrMore]
    """The rounds after which the rate drops."""
    factor: Factor = 0.1
    """What each drop multiplies the rate by."""

    def scale(self, done: int, rounds: int) -> float:
        return self.factor ** sum(done >= milestone for milestone in self.after)


class Exponential(Schedule):
    """Multiply the rate by a factor after every round."""

    name: ClassVar[str] = "exponential"

    factor: Factor = 0.99
    """What each round multiplies the rate by."""

    def scale(self, done: int, rounds: int) -> float:
        return self.factor**done


class Cosine(Schedule):
    """Lower the rate along half a cosine wave."""

    name: ClassVar[str] = "cosine"

    floor: Share = 0.0
    """The share of the rate that is left at the end."""

    def scale(self, done: int, rounds: int) -> float:
        return self.floor + (1 - self.floor) * (1 + math.cos(math.pi * done / rounds)) / 2
