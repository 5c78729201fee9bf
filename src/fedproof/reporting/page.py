"""The report: one HTML file that needs no network and no scripts."""

import math
from dataclasses import dataclass
from itertools import groupby

import jinja2
import numpy as np

from fedproof.core.records import AuditSummary, Outcome, Run, Study, SweepSummary
from fedproof.kernels.jit import Array

from . import influence, words
from .answers import answer, method, run_answer
from .exports import spec_toml
from .figures import MAX_LINES, Charts, Line, charts
from .tables import Figure, main_table

_MAX_DETAILS, _MAX_CLASSES = 300, 30  # beyond these the page would be too large to be of use

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["percent"] = words.percent
_templates.tests["figure"] = lambda entry: isinstance(entry, Figure)


@dataclass(frozen=True)
class Detail:
    """A close look at the runs of one cell."""

    labels: dict[str, object]
    notes: list[str]
    seeds: list[int]
    rounds: int
    classes: list[tuple[str, float | None, int]]  # name, accuracy and test examples
    confusion: Array | None
    strips: list[influence.Strip]

    @classmethod
    def of(cls, runs: list[Run]) -> "Detail":
        outcomes = _outcomes(runs)
        first, confusion = outcomes[0], np.sum([outcome.confusion for outcome in outcomes], axis=0)
        totals = np.sum([outcome.class_totals for outcome in outcomes], axis=0).tolist()
        accuracies = [
            right / total if total else None for right, total in zip(confusion.diagonal(), totals, strict=True)
        ]
        classes = list(zip(first.classes, accuracies, totals, strict=True))
        few = len(classes) <= _MAX_CLASSES
        return cls(
            labels=runs[0].labels,
            notes=run_answer(first),
            seeds=[run.seed for run in runs],
            rounds=first.curve[-1].round,
            classes=classes if few else sorted(classes, key=lambda entry: entry[1] or 0)[:_MAX_CLASSES],
            confusion=confusion if few else None,
            strips=influence.strips(first, runs[0].evidence()),
        )

    @property
    def title(self) -> str:
        return _title(self.labels)


def page(study: Study) -> str:
    cells = [group for _, runs in groupby(study.runs, key=lambda run: run.labels) if _outcomes(group := list(runs))]
    details, table = [Detail.of(cell) for cell in cells[:_MAX_DETAILS]], main_table(study)
    shown = next((entry.labels for entry in table.rows[0] if isinstance(entry, Figure)), None)
    return _templates.get_template("report.html").render(
        command=study.summary.command,
        data=data["name"] if isinstance(data := study.spec.get("data", ""), dict) else data,
        answer=answer(study),
        method=method(study),
        table=table,
        plots=_plots(study, cells),
        details=details,
        anchors={_title(detail.labels): f"cell-{index}" for index, detail in enumerate(details)},
        title_of=_title,
        first_shown=next((detail for detail in details if detail.labels == shown), details[0]),
        heat=_heat,
        scale=influence,
        spec=spec_toml(study.spec),
    )


def _plots(study: Study, cells: list[list[Run]]) -> list[Charts]:
    match study.summary:
        case Outcome() as outcome:
            return [charts({"": {outcome.rule: _curve(cells[0])}}, "round")]
        case AuditSummary():
            panels: dict[str, dict[str, Line]] = {}
            for cell in cells:
                rule, attack = cell[0].labels["rule"], cell[0].labels["attack"]
                panels.setdefault("no attack" if attack == "none" else attack, {})[rule] = _curve(cell)
            return [charts(panels, "round")]
        case SweepSummary() as sweep:
            plots = [plot for axis in sweep.axes if (plot := _along(sweep, axis))]
            curves = {_title(cell[0].labels): _curve(cell) for cell in cells}
            return plots + ([charts({"": curves}, "round")] if len(curves) <= MAX_LINES else [])


def _along(sweep: SweepSummary, axis: list[str]) -> Charts | None:
    """Accuracy along one axis of a sweep: a line for each setting of the next axis, a panel for each of the rest."""
    others = [other for other in sweep.axes if other != axis]
    numeric = all(isinstance(row.settings.get(axis[0]), int | float) for row in sweep.rows)
    grouped: dict[str, dict[str, list[tuple[object, float, float]]]] = {}
    for row in sweep.rows:
        if row.accuracy is not None:
            line, panel = (
                _title({key: row.settings.get(key) for keys in part for key in keys})
                for part in (others[:1], others[1:])
            )
            x = row.settings[axis[0]] if numeric else ", ".join(words.setting(row.settings.get(key)) for key in axis)
            grouped.setdefault(panel, {}).setdefault(line, []).append((x, row.accuracy, row.spread or 0))
    if len(grouped) > 12 or max(map(len, grouped.values()), default=math.inf) > MAX_LINES:
        return None
    panels = {
        panel: {name: Line(*zip(*(sorted(marks) if numeric else marks), strict=True)) for name, marks in lines.items()}
        for panel, lines in grouped.items()
    }
    return charts(panels, axis[0] if numeric else ", ".join(axis), marked=True)


def _curve(runs: list[Run]) -> Line:
    """The mean over seeds. A run that stopped on diverging stays at its last accuracy."""
    curves = [outcome.curve for outcome in _outcomes(runs)]
    rounds = [point.round for point in max(curves, key=len)]
    table = [
        np.interp(rounds, [point.round for point in curve], [point.accuracy for point in curve]) for curve in curves
    ]
    return Line(rounds, np.mean(table, axis=0).tolist())


def _outcomes(runs: list[Run]) -> list[Outcome]:
    return [run.outcome for run in runs if run.outcome]


def _title(labels: dict[str, object]) -> str:
    return ", ".join(f"{key} = {words.setting(value)}" for key, value in labels.items())


def _heat(accuracy: float) -> str:
    """Red through cream to blue, light enough for black text. Most of the range goes to high accuracies."""
    stops = [(226, 106, 92), (247, 190, 140), (252, 243, 213), (196, 223, 236), (128, 183, 220)]
    channels = (np.interp(accuracy, [0.1, 0.5, 0.72, 0.87, 1.0], channel) for channel in zip(*stops, strict=True))
    return "#" + "".join(f"{round(float(value)):02x}" for value in channels)
