"""Honest differences between clients' data."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch.nn import functional

from fedproof.core.component import Component
from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.core.settings import Positive, Share

from .clients import Clients
from .dataset import ClassPair, Dataset, Examples

Bounded = Annotated[float, Field(ge=-1e15, le=1e15)]


class Shift(Component):
    """Changes all of its clients' examples, held out or not. Implement `apply`."""

    kind: ClassVar[str] = "shift"

    clients: Clients = 1
    """The clients that differ: how many or what share, drawn at random, or a list of ids."""

    @abstractmethod
    def apply(self, examples: Examples, dataset: Dataset, key: Key) -> Examples: ...


class Affine(Shift):
    """Another calibration: the model's inputs x become gain * x + offset."""

    name: ClassVar[str] = "affine"

    gain: Bounded = 1.0
    """What inputs are multiplied by."""
    offset: Bounded = 0.0
    """What is then added. Tables are standardised, so there it counts standard deviations."""

    def apply(self, examples: Examples, dataset: Dataset, key: Key) -> Examples:
        return Examples(examples.x * self.gain + self.offset, examples.y)


class Noise(Shift):
    """A noisier instrument: Gaussian noise is added to the inputs, once."""

    name: ClassVar[str] = "noise"

    std: Annotated[Positive, Field(le=1e15)] = 0.3
    """The standard deviation."""

    def apply(self, examples: Examples, dataset: Dataset, key: Key) -> Examples:
        noise = torch.randn(examples.x.shape, generator=key.at(len(examples)).generator())
        return Examples(examples.x + self.std * noise, examples.y)


class Contrast(Shift):
    """Scale each example's values around their own mean."""

    name: ClassVar[str] = "contrast"

    factor: Annotated[Positive, Field(le=1e15)] = 0.5
    """Below 1 lowers the contrast."""

    def apply(self, examples: Examples, dataset: Dataset, key: Key) -> Examples:
        level = examples.x.mean(dim=tuple(range(1, examples.x.ndim)), keepdim=True)
        return Examples(level.lerp(examples.x, self.factor), examples.y)


class Rotation(Shift):
    """Turn images about their centre."""

    name: ClassVar[str] = "rotation"

    degrees: float = 30.0
    """Anticlockwise."""

    def apply(self, examples: Examples, dataset: Dataset, key: Key) -> Examples:
        if examples.x.ndim != 4:
            raise InputError(f"rotation needs images of shape (channels, height, width), not {dataset.shape}")
        cos, sin = math.cos(math.radians(self.degrees)), math.sin(math.radians(self.degrees))
        aspect = dataset.shape[1] / dataset.shape[2]
        turn = torch.tensor([[cos, -sin * aspect, 0], [sin / aspect, cos, 0]]).expand(len(examples), 2, 3)
        grid = functional.affine_grid(turn, list(examples.x.shape), align_corners=False)
        return Examples(
            functional.grid_sample(examples.x, grid, padding_mode="border", align_corners=False), examples.y
        )


class Boundary(Shift):
    """Experts who draw the line between two classes elsewhere. Evidence alone can't tell this from poisoning."""

    name: ClassVar[str] = "boundary"

    classes: ClassPair = (0, 1)
    """The part of the first class that lies nearest the second is labelled as the second."""
    share: Share = 0.3
    """How large that part is."""

    def apply(self, examples: Examples, dataset: Dataset, key: Key) -> Examples:
        source, target = dataset.classes.numbers_of(self.classes)
        sources, targets = (dataset.train.x[dataset.train.y == label].flatten(1) for label in (source, target))
        towards = targets.mean(dim=0) - sources.mean(dim=0)
        beyond = examples.x.flatten(1) @ towards > (sources @ towards).quantile(1 - self.share)
        return Examples(examples.x, examples.y.masked_fill(beyond & (examples.y == source), target))
