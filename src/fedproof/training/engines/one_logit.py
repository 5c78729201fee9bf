"""Binary models with a single output."""

from collections.abc import Callable, Sequence

from torch import Tensor

from fedproof.models.base import as_class_scores

from ..layout import Weights
from .base import Batch, Engine, Piece, Slopes


class OneLogit(Engine):
    """Presents the logit z as the scores (0, z), whose cross-entropy is the binary one."""

    def __init__(self, inner: Engine) -> None:
        super().__init__(inner.layout, 2, inner.reason)
        self._inner, self.name, self.has_a_memory = inner, inner.name, inner.has_a_memory

    def gradients(self, models: Weights, batch: Batch, slopes: Slopes, out: Tensor) -> None:
        self._inner.gradients(models, batch, _of_the_logit(slopes), out)

    def scores(self, model: Weights, x: Tensor) -> Tensor:
        return as_class_scores(self._inner.scores(model, x))

    def input_gradients(self, models: Weights, batch: Batch, slopes: Slopes) -> Tensor:
        return self._inner.input_gradients(models, batch, _of_the_logit(slopes))

    def groups(self, models: int, batch: int, steps: int = 1) -> list[slice]:
        return self._inner.groups(models, batch, steps)

    def slices(self, examples: int) -> list[slice]:
        return self._inner.slices(examples)

    def each(self, work: Callable[[Piece], object], pieces: Sequence[Piece]) -> None:
        self._inner.each(work, pieces)


def _of_the_logit(slopes: Slopes) -> Slopes:
    return lambda logits: slopes(as_class_scores(logits))[:, 1].reshape(logits.shape)
