"""A residual network."""

from itertools import pairwise
from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from .base import Model
from .standard import image_shape


class ResNet20(Model):
    """The 20-layer network of He et al. (2016), with BatchNorm: 269,722 parameters on CIFAR-10."""

    name: ClassVar[str] = "resnet20"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        widths = [16, *[16] * 3, *[32] * 3, *[64] * 3]
        blocks = [_Block(inputs, filters) for inputs, filters in pairwise(widths)]
        stem = _normalised(image_shape(self.name, shape)[0], 16, stride=1)
        return nn.Sequential(stem, nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


class _Block(nn.Module):
    """Where it widens, it halves the image, and the shortcut is padded with zeros."""

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.added = filters - inputs
        self.body = nn.Sequential(
            _normalised(inputs, filters, filters // inputs), nn.ReLU(), _normalised(filters, filters, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        shortcut = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, self.added)) if self.added else x
        return (self.body(x) + shortcut).relu()


def _normalised(inputs: int, filters: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, filters, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters))
