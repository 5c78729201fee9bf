"""A model for text."""

from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor, nn

from fedproof.core.errors import InputError

from .base import Model

_WIDTH, _STRIDE = 7, 3


class TextCNN(Model):
    """Frozen word vectors, two 1-D convolutions, the maximum over the text, a hidden layer (Severi et al., 2022)."""

    name: ClassVar[str] = "text-cnn"

    filters: Annotated[int, Field(ge=1, le=4096)] = 128
    """In each convolution, and units in the hidden layer."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        raise InputError("text-cnn needs text data, such as dbpedia14 or text")

    def build_for_words(self, shape: tuple[int, ...], classes: int, vectors: Tensor | None) -> nn.Module:
        if vectors is None:
            return self.build(shape, classes)
        if shape[0] < (shortest := _WIDTH + (_WIDTH - 1) * _STRIDE):
            raise InputError(f"text-cnn needs texts of at least {shortest} words; raise data.length")
        return nn.Sequential(
            _Words.from_pretrained(vectors),
            *(nn.Conv1d(vectors.shape[1], self.filters, _WIDTH, _STRIDE), nn.ReLU()),
            *(nn.Conv1d(self.filters, self.filters, _WIDTH, _STRIDE), nn.ReLU()),
            *(nn.AdaptiveMaxPool1d(1), nn.Flatten()),
            *(nn.Linear(self.filters, self.filters), nn.ReLU(), nn.Linear(self.filters, classes)),
        )


class _Words(nn.Embedding):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).mT  # a convolution wants the channels first
