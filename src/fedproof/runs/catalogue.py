"""What a spec can hold, described from the classes themselves."""

import inspect
from dataclasses import dataclass
from typing import Any

from fedproof.certificates import Certify
from fedproof.core.component import kinds
from fedproof.core.errors import InputError, suggestion
from fedproof.core.settings import Settings
from fedproof.data import Holdout
from fedproof.federation.failures import Failures
from fedproof.training import Adversarial, Augment, Ramp, Training
from fedproof.training.evaluation import Evaluation

from .audit_plan import Audit
from .experiment import Experiment
from .spec import storable

_TABLES: dict[str, type[Settings]] = {
    "spec": Experiment, "training": Training, "holdout": Holdout, "evaluation": Evaluation, "audit": Audit,
    "certify": Certify, "augment": Augment, "adversarial": Adversarial, "ramp": Ramp, "failures": Failures,
}  # fmt: skip
_ORDER = [
    "rule", "attack", "data", "partition", "shift", "model", "topology", "graph", "selection", "schedule", "loss",
    "metric", "alignment",
]  # fmt: skip


@dataclass(frozen=True)
class Option:
    key: str
    required: bool
    default: Any
    description: str


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    description: str
    options: list[Option]


def entries(name: str | None = None) -> list[Entry]:
    """Every component and table of a spec, or those of one kind, or the one with this name."""
    groups = {kind: kinds()[kind] for kind in _ORDER} | {"table": _TABLES}
    found = [_entry(kind, *item) for kind, members in groups.items() for item in members.items()]
    if name is None:
        return found
    chosen = [entry for entry in found if name.lower() in (entry.name, entry.kind, f"{entry.kind}s")]
    if not chosen:
        raise InputError(f"nothing is called {name!r}; {suggestion(name, [*groups, *(entry.name for entry in found)])}")
    return chosen


def _entry(kind: str, name: str, settings: type[Settings]) -> Entry:
    description = inspect.cleandoc(settings.__doc__ or "")
    if condition := getattr(settings, "condition", ""):
        description += f"\n\nIt needs {condition}."
    options = [
        Option(
            key,
            field.is_required(),
            None if field.is_required() or field.default is None else storable(field.default),
            " ".join((field.description or "").split()),
        )
        for key, field in settings.model_fields.items()
        if key != "f" or condition
    ]
    return Entry(kind, name, description, options)
