"""Certified predictions for new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from torch import Tensor

from fedproof.certificates import Ensemble
from fedproof.core.errors import InputError
from fedproof.core.records import Prediction, Record
from fedproof.data.encoding import Encoder

from .folder import ENSEMBLE, Folder, reading
from .voters import Member, Workshop, each_member


class Roster(Record):
    """The content of ensemble.json."""

    ensemble: Ensemble
    keys: list[str]  # of the members' files
    classes: list[str]
    shape: list[int]  # of an input, before any encoding
    takes_floats: bool
    source: str | None = None  # a digest of the user's file that builds the model


@dataclass(frozen=True)
class SavedEnsemble:
    roster: Roster
    folder: Folder
    workshop: Workshop | None = None  # kept from training, since a Python object can't be built again
    keepsake: object = None  # a temporary folder, which lasts as long as this does

    @classmethod
    def read(cls, path: Path) -> "SavedEnsemble | None":
        roster = reading(path / ENSEMBLE, Roster.model_validate_json)
        return cls(roster, Folder(path)) if roster else None

    def member(self, place: int) -> Member:
        path = self.folder.member(self.roster.keys[place])
        if (member := Member.read(path)) is None:
            raise InputError(f"{path} is missing, and every member must vote; repeat `certify` to train it again")
        return member

    def predict(self, inputs: Callable[[Encoder | None], Tensor], workshop: Workshop) -> list[Prediction]:
        """`inputs` gives the rows as a member with this encoder takes them."""
        first = inputs(self.member(0).encoder)
        votes = np.empty((len(self.roster.keys), len(first)), np.int16)

        def vote(place: int) -> None:
            member = self.member(place)
            votes[place] = workshop.votes(member.tensors, inputs(member.encoder))

        each_member(vote, range(len(votes)), workshop.blank(first)[0])
        ballot = self.roster.ensemble.count(votes)

        @cache
        def prediction(label: int, level: int, saved: int) -> Prediction:
            if level < 0:
                return Prediction(label=None, certified=None, certified_saved=None)
            return Prediction(label=self.roster.classes[label], certified=level, certified_saved=saved)

        return list(map(prediction, ballot.labels.tolist(), ballot.certified.tolist(), ballot.certified_saved.tolist()))
