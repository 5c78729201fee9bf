"""Models. `CNN().build((1, 28, 28), 10)` gives the plain module that a run's weights load into."""

from .base import Model
from .resnet import ResNet20
from .standard import CNN, MLP, ConvNet, LeNet, Linear, StridedCNN
from .text import TextCNN

__all__ = ["CNN", "MLP", "ConvNet", "LeNet", "Linear", "Model", "ResNet20", "StridedCNN", "TextCNN"]
