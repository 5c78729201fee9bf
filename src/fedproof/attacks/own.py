"""A user's plain function as an attack."""

from torch import Tensor

from fedproof.core.component import Adopted

from .base import AttackerView, InformedAttack


class FunctionAttack(Adopted, InformedAttack):
    """A function of the matrix of honest updates that its `knowledge` lets it see.

    If it has such parameters, it gets the number of `attackers`, a dict `state`, and `rule`, which gives the
    aggregate that would follow from sending something.
    """

    def craft(self, view: AttackerView) -> Tensor:
        return self.call(view.benign.matrix, attackers=view.own.n, state=view.state, rule=view.outcome_of)
