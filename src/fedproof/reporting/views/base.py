"""What every view offers."""

from abc import ABC, abstractmethod
from collections import Counter
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from fedproof.core.records import Outcome, Run
from fedproof.core.summaries import Study

from ..figures import MAX_LINES, Charts, Line, charts
from ..tables import Grid, Table
from ..words import counted, title

MAX_COLUMNS = 30  # classes or clients that a table can show side by side


class View(ABC):
    def __init__(self, study: Study) -> None:
        self.study, self.summary = study, study.summary

    @abstractmethod
    def answer(self) -> list[str]:
        """What the study found, in a few sentences. The first is the headline."""

    @abstractmethod
    def table(self) -> Table: ...

    @abstractmethod
    def rows(self) -> list[dict[str, Any]]:
        """For metrics.csv."""

    def page_tables(self) -> list[Table]:
        return [self.table()]

    def terminal_tables(self) -> list[Table]:
        return [self.table()]

    def code(self) -> str | None:
        """That deploys what the study recommends."""
        return None

    def grids(self) -> list[Grid]:
        return []

    def method(self) -> list[str]:
        """How the figures came about, and what is missing from them."""
        reasons = dict.fromkeys(run.reason for run in self.study.runs if run.reason and not run.failed)
        paths = dict.fromkeys(f"{o.engine} path ({o.device}): {o.engine_reason}" for o in outcomes(self.study.runs))
        return [f"Not applicable: {reason}." for reason in reasons] + [f"Trained on the {path}." for path in paths]

    def failures(self) -> list[str]:
        causes = {run.reason: run for run in reversed(self.study.runs) if run.failed}
        count = Counter(run.reason for run in self.study.runs if run.failed)
        return [
            f"{counted(count[cause], 'run')} failed, first {title(run.labels)}: {cause}"
            for cause, run in causes.items()
        ][:10]

    def plots(self) -> list[Charts]:
        curves = {title(cell[0].labels): curve(cell) for cell in self.cells}
        return [charts({"": curves}, "round")] if len(curves) <= MAX_LINES else []

    @cached_property
    def cells(self) -> list[list[Run]]:
        """The runs that have an outcome, in groups that differ only by seed."""
        groups = (list(runs) for _, runs in groupby(self.study.runs, key=lambda run: run.labels))
        return [runs for runs in groups if outcomes(runs)]


def outcomes(runs: list[Run]) -> list[Outcome]:
    return [run.outcome for run in runs if run.outcome]


def curve(runs: list[Run]) -> Line:
    """The mean over seeds. A run that stopped on diverging stays at its last accuracy."""
    curves = [outcome.curve for outcome in outcomes(runs)]
    rounds = [point.round for point in max(curves, key=len)]
    table = [np.interp(rounds, [point.round for point in each], [point.accuracy for point in each]) for each in curves]
    return Line(rounds, np.mean(table, axis=0).tolist())
