"""The report: one HTML file that needs no network and no scripts."""

from dataclasses import dataclass

import jinja2
import numpy as np

from fedproof.core.records import Run
from fedproof.core.summaries import Study
from fedproof.kernels.jit import Array

from . import influence, words
from .exports import spec_toml
from .tables import Figure
from .views import view_of
from .views.base import outcomes
from .views.run import describe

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
    federated: bool  # so that a rule weighed the clients against each other
    own_models: bool
    strips: list[influence.Strip]

    @classmethod
    def of(cls, runs: list[Run]) -> "Detail":
        finished = outcomes(runs)
        first, confusion = finished[0], np.sum([outcome.confusion for outcome in finished], axis=0)
        totals = np.sum([outcome.class_totals for outcome in finished], axis=0).tolist()
        accuracies = [
            right / total if total else None for right, total in zip(confusion.diagonal(), totals, strict=True)
        ]
        classes = list(zip(first.classes, accuracies, totals, strict=True))
        few = len(classes) <= _MAX_CLASSES
        return cls(
            labels=runs[0].labels,
            notes=describe(first),
            seeds=[run.seed for run in runs],
            rounds=first.curve[-1].round,
            classes=classes if few else sorted(classes, key=lambda entry: entry[1] or 0)[:_MAX_CLASSES],
            confusion=confusion if few else None,
            federated=first.topology == "star",
            own_models=first.topology in ("solo", "gossip"),
            strips=influence.strips(first, runs[0].evidence()) if first.topology == "star" else [],
        )

    @property
    def title(self) -> str:
        return words.title(self.labels)


def page(study: Study, framed: bool = False) -> str:
    view = view_of(study)
    details, tables = [Detail.of(cell) for cell in view.cells[:_MAX_DETAILS]], view.page_tables()
    shown = next((entry.labels for table in tables[:1] for entry in table.rows[0] if isinstance(entry, Figure)), None)
    return _templates.get_template("report.html").render(
        command=study.summary.command,
        data=data["name"] if isinstance(data := study.spec.get("data", ""), dict) else data,
        framed=framed,
        view=view,
        tables=tables,
        details=details,
        anchors={detail.title: f"cell-{index}" for index, detail in enumerate(details)},
        title_of=words.title,
        first_shown=next((detail for detail in details if detail.labels == shown), next(iter(details), None)),
        heat=_heat,
        scale=influence,
        spec=spec_toml(study.spec),
    )


def _heat(accuracy: float) -> str:
    """Red through cream to blue, light enough for black text. Most of the range goes to high accuracies."""
    stops = [(226, 106, 92), (247, 190, 140), (252, 243, 213), (196, 223, 236), (128, 183, 220)]
    channels = (np.interp(accuracy, [0.1, 0.5, 0.72, 0.87, 1.0], channel) for channel in zip(*stops, strict=True))
    return "#" + "".join(f"{round(float(value)):02x}" for value in channels)
