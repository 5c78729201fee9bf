"""Teaching the model a trigger."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from fedproof.core.errors import InputError, NotApplicable, suggestion
from fedproof.core.settings import Count, OneOrMore
from fedproof.data import Examples
from fedproof.data.dataset import Domain, Label
from fedproof.training.layout import Weights

from .base import Coalition, DataAttack, PoisonerView, last_step


class Backdoor(DataAttack):
    """Label inputs that carry a trigger as the target class (Gu et al., 2017).

    With `boost` it is model replacement (Bagdasaryan et al., 2020). The trigger is a patch in an image's top left
    corner, the first features of a table, or the first tokens of a text.
    """

    name: ClassVar[str] = "backdoor"

    target: Label | None = None
    """The class that triggered inputs should get. Left out: the first."""
    share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of each attacker's examples that is poisoned."""
    size: Count = 3
    """The side of the patch, or the number of features."""
    features: Annotated[tuple[int | str, ...], OneOrMore] | None = None
    """The trigger's inputs instead: a table's columns by name, or places in the flattened input."""
    value: float | None = None
    """What they are set to. Left out: the largest input, or the smallest in images with a light background."""

    def check(self, coalition: Coalition) -> None:
        self._class(coalition.domain)
        self._trigger(coalition.domain)
        low, high, _ = coalition.domain.extent
        if isinstance(low, int) and self.value is not None and self.value not in range(low, int(high) + 1):
            raise InputError(f"should be a token's number, from {low} to {high}", "value")

    def poison(self, examples: Examples, view: PoisonerView) -> Examples:
        return self._triggered(examples.x, self._trigger(view.coalition.domain), view.coalition.domain)

    def probe(self, test: Examples, domain: Domain) -> Examples:
        return self._triggered(test.x[test.y != self._class(domain)], self._trigger(domain), domain)

    def _triggered(self, x: Tensor, trigger: Tensor, domain: Domain) -> Examples:
        low, high, usual = domain.extent
        value = (
            (low if len(domain.shape) > 1 and high - usual < usual - low else high)
            if self.value is None
            else self.value
        )
        target = self._class(domain)
        return Examples(x.masked_fill(trigger.to(x.device), value), torch.full((len(x),), target, device=x.device))

    def _class(self, domain: Domain) -> int:
        return 0 if self.target is None else domain.classes.numbers_of([self.target])[0]

    def _trigger(self, domain: Domain) -> Tensor:
        mask = torch.zeros(domain.shape, dtype=torch.bool)
        if self.features is None:
            self._draw(mask)
        places = {name.casefold(): place for place, name in enumerate(domain.features)}
        for feature in self.features or ():
            place = places.get(feature.casefold(), -1) if isinstance(feature, str) else feature
            if not 0 <= place < mask.numel():
                advice = suggestion(str(feature), domain.features) if domain.features else f"there are {mask.numel()}"
                raise InputError(f"there is no input {feature!r}; {advice}", "features")
            mask.view(-1)[place] = True
        if mask.all() or not mask.any():
            raise NotApplicable(f"the trigger should cover some of the {mask.numel()} inputs, but not all", "size")
        return mask

    def _draw(self, mask: Tensor) -> None:
        corner = mask[..., : self.size, :] if mask.ndim > 1 else mask
        corner[..., : self.size] = True


class DBA(Backdoor):
    """A backdoor in four parts. Each attacker trains on one, and the whole is tested (Xie et al., 2020).

    In an image the parts are bars, two in row 0 and two in row 3. With fewer than four attackers, each takes several.
    """

    name: ClassVar[str] = "dba"

    size: Count = 4
    """The length of a bar, or the number of features."""

    def poison(self, examples: Examples, view: PoisonerView) -> Examples:
        whole = self._trigger(view.coalition.domain)
        plane = whole.reshape(-1, *whole.shape[-2:]).any(dim=0) if whole.ndim > 2 else whole
        places = int(plane.sum())
        count = min(4, int(view.owners.max()) + 1, places)
        parts = (plane.flatten().cumsum(0).view(plane.shape) - 1) * count // places
        masks = torch.stack([whole & (parts == part) for part in range(count)])
        return self._triggered(examples.x, masks[view.owners % count], view.coalition.domain)

    def _draw(self, mask: Tensor) -> None:
        if mask.ndim == 1:
            return super()._draw(mask)
        length = min(self.size, max(1, mask.shape[-1] // 2 - 1))
        mask[..., :4:3, :length] = mask[..., :4:3, length + 2 : 2 * length + 2] = True


class Neurotoxin(Backdoor):
    """A backdoor that avoids the weights that honest training moves most, so that it lasts (Zhang et al., 2022)."""

    name: ClassVar[str] = "neurotoxin"

    avoided: Annotated[float, Field(gt=0, lt=1)] = 0.03
    """The share of the weights that it leaves alone: those that changed most in the last global step."""

    def frozen(self, model: Weights, state: dict[str, Any]) -> Tensor | None:
        step = last_step(model, state)
        return None if step is None else step.abs().topk(max(1, round(self.avoided * len(step))), sorted=False).indices
