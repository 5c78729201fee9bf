"""The built-in models, sized from the data. Each is a plain nn.Sequential."""

import math
from itertools import pairwise
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from torch import nn

from fedproof.core.errors import InputError
from fedproof.core.settings import Decay, OneOrMore

from .base import Model

Width = Annotated[int, Field(ge=1, le=16384)]
Layers = tuple[Width | Literal["pool"], ...]


class Linear(Model):
    """Multinomial logistic regression."""

    name: ClassVar[str] = "linear"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return nn.Sequential(*_dense(math.prod(shape), classes))


class MLP(Model):
    """Fully connected layers with ReLU."""

    name: ClassVar[str] = "mlp"

    hidden: Annotated[tuple[Width, ...], OneOrMore] = (100,)
    """The widths of the hidden layers."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return nn.Sequential(*_dense(math.prod(shape), *self.hidden, classes))


class LeNet(Model):
    """Two pooled 5x5 convolutions (6 and 16 filters), then 120 and 84 units: 44,426 parameters on MNIST."""

    name: ClassVar[str] = "lenet"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        layers, features = _convolutions(self.name, shape, (6, "pool", 16, "pool"), size=5)
        return nn.Sequential(*layers, *_dense(features, 120, 84, classes))


class CNN(Model):
    """Two pooled 3x3 convolutions (30 and 50 filters), then 100 units: 139,960 parameters on MNIST.

    This is the network of Cao et al. (2021), with their Xavier initialisation.
    """

    name: ClassVar[str] = "cnn"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return ConvNet().build(image_shape(self.name, shape), classes)


class ConvNet(Model):
    """3x3 convolutions and 2x2 max-pooling in any order, then fully connected layers, with Xavier initialisation."""

    name: ClassVar[str] = "convnet"

    layers: Layers = (30, "pool", 50, "pool")
    """For each convolution its number of filters, or "pool"."""
    dropout: Decay = 0.0
    """The share of their outputs that is dropped."""
    hidden: Annotated[tuple[Width, ...], OneOrMore] = (100,)
    """The widths of the hidden layers."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        layers, features = _convolutions(self.name, shape, self.layers, size=3)
        layers += [nn.Dropout(self.dropout)] * bool(self.dropout)
        module = nn.Sequential(*layers, *_dense(features, *self.hidden, classes))
        for parameter in module.parameters():
            nn.init.xavier_uniform_(parameter) if parameter.ndim > 1 else nn.init.zeros_(parameter)
        return module


class StridedCNN(Model):
    """16 filters of 5x5 and 32 of 4x4, both with stride 2, then 100 units. It is quick to train adversarially."""

    name: ClassVar[str] = "strided-cnn"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        channels, height, width = image_shape(self.name, shape)
        layers: list[nn.Module] = []
        for inputs, filters, size in [(channels, 16, 5), (16, 32, 4)]:
            padding = 0 if min(shape[1:]) >= 20 else size // 2
            layers += [nn.Conv2d(inputs, filters, size, 2, padding), nn.ReLU()]
            height, width = ((side + 2 * padding - size) // 2 + 1 for side in (height, width))
        return nn.Sequential(*layers, *_dense(32 * height * width, 100, classes))


def image_shape(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) != 3 or min(shape[1:]) < 4:
        raise InputError(
            f"{name} needs images of shape (channels, height, width), at least 4x4, but the inputs have"
            f" shape {shape}; use linear or mlp"
        )
    return shape


def _dense(*widths: int) -> list[nn.Module]:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return [nn.Flatten(), *layers[:-1]]


def _convolutions(name: str, shape: tuple[int, ...], plan: Layers, size: int) -> tuple[list[nn.Module], int]:
    channels, *sides = image_shape(name, shape)
    padding = 0 if min(sides) >= 20 else size // 2  # a small image would shrink to nothing
    layers: list[nn.Module] = []
    for filters in plan:
        if filters == "pool":
            layers, sides = [*layers, nn.MaxPool2d(2)], [side // 2 for side in sides]
        else:
            layers += [nn.Conv2d(channels, filters, size, padding=padding), nn.ReLU()]
            channels, sides = filters, [side + 2 * padding - size + 1 for side in sides]
    if min(sides) < 1:
        raise InputError(f"these layers leave nothing of images of shape {shape}; use fewer")
    return layers, channels * math.prod(sides)
