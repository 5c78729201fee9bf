"""A grid of experiments."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from fedproof.core.errors import InputError, blamed_on
from fedproof.core.records import Run
from fedproof.core.settings import Table
from fedproof.core.summaries import SweepRow, SweepSummary
from fedproof.data import Data
from fedproof.runs.experiment import Experiment
from fedproof.runs.result import Result
from fedproof.runs.spec import Spec, changed, flattened, storable, table_of

from .averages import average, mean_of
from .runner import MAX_RUNS, Cluster, Job, Out, Runner

Axis = list[Table]  # at each point, the value of each of its keys

_CLIENTS_LISTED = 100


def sweep(spec: Spec, *, out: Out = None, progress: bool | None = None, cluster: Cluster = None) -> Result:
    """Run every combination of the values in the spec's `sweep` table, and average over `seed`.

    Keys that are joined by commas are linked: they vary together, and each value is a list with one entry a key.
    """
    table = table_of(spec)
    base = {key: value for key, value in table.items() if key not in ("sweep", "audit", "certify")}
    with blamed_on("sweep"):
        axes = _axes(table.get("sweep"))
    if "data" in base and not any(key.partition(".")[0] == "data" for key in swept_keys(table)):
        with blamed_on("data"):
            base["data"] = Data.resolve(base["data"])  # so that all runs share one copy
    seeds: Axis = next((axis for axis in axes if axis[0].keys() == {"seed"}), [{}])
    axes = [axis for axis in axes if axis is not seeds]
    points = [{key: value for part in parts for key, value in part.items()} for parts in product(*axes)]
    jobs = [Job(storable(point), Experiment(**changed(base, point | seed))) for point in points for seed in seeds]
    with Runner(out, progress, cluster) as runner:
        runs = runner.run(jobs, tolerant=True)
    groups = [runs[first : first + len(seeds)] for first in range(0, len(runs), len(seeds))]
    rows = [_row(group) for group in groups]
    return runner.conclude(
        base | {"sweep": dict(flattened(table["sweep"]))},
        SweepSummary(axes=[list(axis[0]) for axis in axes], rows=rows),
        runs,
    )


def _row(runs: list[Run]) -> SweepRow:
    outcomes = [run.outcome for run in runs if run.outcome]

    def means(names: Sequence[object], values: list[list[float | None]]) -> dict[str, float | None]:
        return {str(name): mean_of(list(column)) for name, column in zip(names, zip(*values, strict=True), strict=True)}

    by_class = means(outcomes[0].classes, [outcome.class_accuracy for outcome in outcomes]) if outcomes else {}
    few = outcomes and outcomes[0].clients <= _CLIENTS_LISTED
    by_client = means(outcomes[0].ids, [outcome.client_accuracy for outcome in outcomes]) if few else {}
    return SweepRow(**dict(average(runs)), settings=runs[0].labels, class_accuracy=by_class, client_accuracy=by_client)


def swept_keys(table: Table) -> list[str]:
    with blamed_on("sweep"):
        return [key for axis in _axes(table.get("sweep")) for key in axis[0]]


def _axes(table: Any) -> list[Axis]:
    if not isinstance(table, Mapping) or not table:
        raise InputError('add a [sweep] table of keys and their values, such as "training.lr" = [0.01, 0.1]')
    axes = [_axis(name, values) for name, values in flattened(table)]
    keys = [key for axis in axes for key in axis[0]]
    if len(set(keys)) < len(keys):
        raise InputError("is swept twice", max(keys, key=keys.count))
    if (runs := math.prod(map(len, axes))) > MAX_RUNS:
        raise InputError(f"{runs:,} runs are more than the limit of {MAX_RUNS:,}")
    return axes


def _axis(name: str, values: Any) -> Axis:
    keys = re.split(r"\s*,\s*", name.strip())
    if name == "seeds":
        raise InputError("to repeat runs, list the seeds, as in seed = [0, 1, 2]", name)
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"should be a list of values, not {values!r:.80}", name)
    if len(keys) == 1:
        return [{name: value} for value in values]
    if not all(isinstance(value, list | tuple) and len(value) == len(keys) for value in values):
        raise InputError(f"links {len(keys)} keys, so each value should be a list of {len(keys)}", name)
    return [dict(zip(keys, value, strict=True)) for value in values]
