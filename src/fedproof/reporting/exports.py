"""A study as CSV and its spec as TOML."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import tomli_w

from fedproof.core.settings import Table
from fedproof.core.summaries import Study

from .views import view_of
from .words import setting


def spec_toml(spec: Table) -> str:
    return tomli_w.dumps(spec)


def metrics_csv(study: Study) -> str:
    return _csv(metric_rows(study))


def metric_rows(study: Study) -> list[dict[str, Any]]:
    return [dict(_flat(row)) for row in view_of(study).rows()]


def curves_csv(study: Study) -> str:
    """A row for each time that a run was scored."""
    return _csv(
        [
            run.labels | {"seed": run.seed} | dict(point)
            for run in study.runs
            if run.outcome
            for point in run.outcome.curve
        ]
    )


def _csv(rows: list[dict[str, Any]]) -> str:
    buffer, columns = io.StringIO(), list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.writer(buffer)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue()


def _flat(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if key not in ("robust_accuracy", "worst_site"):
            yield key, value
        elif value:
            yield from ((f"{key}.{part}", figure) for part, figure in dict(value).items())


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = setting(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text  # or a spreadsheet would run it
