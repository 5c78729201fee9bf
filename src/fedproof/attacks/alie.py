"""A Little Is Enough, at a fixed or a searched strength."""

from statistics import NormalDist
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from torch import Tensor

from fedproof.core.errors import NotApplicable

from .base import AttackerView, Coalition, InformedAttack
from .search import Line


class ALIE(InformedAttack):
    """Send the honest mean minus z standard deviations, in every coordinate (Baruch et al., 2019)."""

    name: ClassVar[str] = "alie"

    z: Annotated[float, Field(ge=-1e30, le=1e30)] | Literal["search"] | None = None
    """The strength, with either sign, or "search" for the worst against the rule in each round.
    Left out: the paper's formula for this many clients and attackers."""

    def check(self, coalition: Coalition) -> None:
        self.need_a_spread(coalition)
        if self.z == 0 or (self.z is None and _largest_hidden_z(coalition) == 0):
            raise NotApplicable(
                f"alie has z = 0 with {coalition.attackers} attackers among {coalition.clients} clients, which"
                ' is no attack; set z to a number such as 1.5, or to "search"'
            )

    def craft(self, view: AttackerView) -> Tensor:
        mean, deviation = view.benign.moments()
        if self.z == "search":
            return Line(view, mean, -deviation, lambda aggregate: float(aggregate.dist(mean))).scan().sent
        return mean - (self.z or _largest_hidden_z(view.coalition)) * deviation


def _largest_hidden_z(coalition: Coalition) -> float:
    """The z that leaves enough honest values further out to give the attackers a majority."""
    honest = coalition.clients - coalition.attackers
    supporters = max(1, coalition.clients // 2 + 1 - coalition.attackers)
    return NormalDist().inv_cdf((honest - supporters) / honest) if honest > 2 * supporters else 0.0
