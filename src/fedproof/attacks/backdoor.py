"""Teaching the model a trigger."""

from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from fedproof.core.errors import InputError, suggestion
from fedproof.core.settings import Count, OneOrMore
from fedproof.data import Examples
from fedproof.data.dataset import Domain, Label

from .base import Coalition, DataAttack, PoisonerView


class Backdoor(DataAttack):
    """Label inputs that carry a trigger as the target class (Gu et al., 2017).

    With `boost` it is model replacement (Bagdasaryan et al., 2020). The trigger is a patch in an image's top left
    corner, the first features of a table, or the first tokens of a text.
    """

    name: ClassVar[str] = "backdoor"

    target: Label = 0
    """The class that triggered inputs should get."""
    share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of each attacker's examples that is poisoned."""
    size: Count = 3
    """The side of the patch, or the number of features."""
    features: Annotated[tuple[int | str, ...], OneOrMore] | None = None
    """The trigger's inputs instead: a table's columns by name, or places in the flattened input."""
    value: float | None = None
    """What they are set to. Left out: the largest input, or the smallest in images with a light background."""

    def check(self, coalition: Coalition) -> None:
        coalition.domain.classes.numbers_of([self.target])
        self._trigger(coalition.domain)
        low, high, _ = coalition.domain.extent
        if isinstance(low, int) and self.value is not None and self.value not in range(low, int(high) + 1):
            raise InputError(f"should be a token's number, from {low} to {high}", "value")

    def poison(self, examples: Examples, view: PoisonerView) -> Examples:
        return self._triggered(examples.x, view.coalition.domain)

    def probe(self, test: Examples, domain: Domain) -> Examples:
        return self._triggered(test.x[test.y != domain.classes.numbers_of([self.target])[0]], domain)

    def _triggered(self, x: Tensor, domain: Domain) -> Examples:
        low, high, usual = domain.extent
        value = (
            (low if len(domain.shape) > 1 and high - usual < usual - low else high)
            if self.value is None
            else self.value
        )
        (target,) = domain.classes.numbers_of([self.target])
        return Examples(
            x.masked_fill(self._trigger(domain).to(x.device), value), torch.full((len(x),), target, device=x.device)
        )

    def _trigger(self, domain: Domain) -> Tensor:
        mask = torch.zeros(domain.shape, dtype=torch.bool)
        if self.features is None:
            corner = mask[..., : self.size, :] if mask.ndim > 1 else mask
            corner[..., : self.size] = True
        places = {name.casefold(): place for place, name in enumerate(domain.features)}
        for feature in self.features or ():
            place = places.get(feature.casefold(), -1) if isinstance(feature, str) else feature
            if not 0 <= place < mask.numel():
                advice = suggestion(str(feature), domain.features) if domain.features else f"there are {mask.numel()}"
                raise InputError(f"there is no input {feature!r}; {advice}", "features")
            mask.view(-1)[place] = True
        if mask.all() or not mask.any():
            raise InputError(f"the trigger should cover some of the {mask.numel()} inputs, but not all", "size")
        return mask
