"""Who sits in which member, and what follows from the members' votes."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fedproof.core.keys import Key
from fedproof.core.records import EnsembleKind, Id, Record
from fedproof.kernels.jit import Array

from . import levels
from .confidence import lower_bound


@dataclass(frozen=True)
class Ballot:
    """For each input, the majority's label and the malicious clients that it survives. Levels of -1 abstain."""

    labels: Array
    certified: Array  # by the method's own theorem
    certified_saved: Array  # for these very members, whoever the attackers are


class Ensemble(Record):
    kind: EnsembleKind
    clients: int
    k: int
    alpha: float
    members: list[list[Id]]

    def count(self, votes: Array, inputs: int | None = None) -> Ballot:
        """`votes` is members by inputs. Sampled certificates hold together for all of them, or for `inputs`."""
        classes = max(2, votes.max() + 1)
        tallies = np.stack([np.bincount(column, minlength=classes) for column in votes.T])
        labels = tallies.argmax(axis=1)
        saved = levels.of_these_members(votes, labels, self.members)
        if self.kind == "groups":
            return Ballot(labels, saved, saved)
        pairs, pair_of = np.unique(np.sort(tallies)[:, -2:], axis=0, return_inverse=True)
        found = [self._level(most, second, inputs or len(labels)) for second, most in pairs.tolist()]
        certified = np.array(found)[pair_of.ravel()]
        if self.kind == "exact":  # both bounds speak of these members, so the better one holds
            saved = np.maximum(saved, certified)
        return Ballot(labels, certified, np.where(certified < 0, -1, saved))

    def ceiling(self, inputs: int) -> tuple[int, int]:
        """Both levels of a unanimous vote, which no other vote exceeds."""
        ballot = self.count(np.zeros((len(self.members), 1), np.int16), inputs)
        return int(ballot.certified[0]), int(ballot.certified_saved[0])

    def thinned(self, models: int, key: Key) -> tuple["Ensemble", Array]:
        """The ensemble that fewer models would have given, and which of these members it has."""
        drawn = self.kind == "exact"
        places = key.numpy().integers(len(self.members), size=models) if drawn else np.arange(models)
        changes = {"kind": "sampled" if drawn else self.kind, "members": [self.members[place] for place in places]}
        return self.model_copy(update=changes), places

    def _level(self, most: int, second: int, inputs: int) -> int:
        models = len(self.members)
        if self.kind == "exact":
            return levels.of_all_subsets(Fraction(most, models), Fraction(second, models), self.clients, self.k)
        # The same votes choose the label and bound its share, which at most doubles the risk.
        share = lower_bound(most, models, Fraction(self.alpha) / (2 * inputs))
        return levels.of_all_subsets(share, 1 - share, self.clients, self.k) if 2 * share > 1 else -1
