"""The record of a real federation, and its results folder."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fedproof.core.errors import InputError, describe
from fedproof.core.files import write_atomically
from fedproof.core.records import Evidence, Run
from fedproof.core.settings import Table
from fedproof.core.state import Stateful, from_bytes
from fedproof.core.summaries import Federated, Study
from fedproof.federation.stages import Exchange, Ruling
from fedproof.kernels.jit import Array
from fedproof.reporting import exports
from fedproof.reporting.page import page
from fedproof.runs.folder import MODEL, REPORT, Folder

_TURNED_DOWN = 0.25  # of an equal share of influence


class Journal(Stateful):
    """Each column has a row for each round and a place for each node."""

    kept = ("columns", "incidents", "curve", "skipped", "shadowed")

    def __init__(self) -> None:
        self.columns = {
            **{name: np.zeros((0, 0), bool) for name in ("arrived", "passed")},
            **{name: np.zeros((0, 0), np.float32) for name in ("norms", "influence")},
        }
        self.incidents: list[dict[str, Any]] = []
        self.curve: list[dict[str, Any]] = []
        self.skipped = 0
        # For each shadow rule, how often each node was judged, and turned down.
        self.shadowed: dict[str, tuple[Counter[int], Counter[int]]] = {}

    def add(self, number: int, nodes: int, exchange: Exchange, ruling: Ruling) -> None:
        self.resize(number, nodes)
        ids, columns = exchange.updates.ids, self.columns
        columns["arrived"][number - 1, ids], columns["passed"][number - 1, ids] = True, ruling.passed
        with np.errstate(over="ignore"):
            columns["norms"][number - 1, ids], columns["influence"][number - 1, ids] = (
                exchange.updates.norms,
                ruling.influence,
            )
        self.skipped += ruling.change is None

    def add_opinion(self, rule: str, ids: Array, ruling: Ruling) -> None:
        judged, refused = self.shadowed.setdefault(rule, (Counter(), Counter()))
        if ruling.change is not None and np.isfinite(ruling.influence).all():
            judged.update(ids.tolist())
            refused.update(ids[ruling.influence < _TURNED_DOWN / len(ids)].tolist())

    def resize(self, rounds: int, nodes: int) -> None:
        for name, column in self.columns.items():
            room = [(0, max(0, rounds - len(column))), (0, nodes - column.shape[1])]
            self.columns[name] = np.pad(column, room, constant_values=np.nan if name == "norms" else 0)

    def evidence(self) -> Evidence:
        rounds, nodes = self.columns["arrived"].shape
        return self.columns | {"ids": np.tile(np.arange(nodes, dtype=np.int32), (rounds, 1))}


class LiveFolder:
    """A results folder that is rewritten after each round. Its state file is what a restart goes on from."""

    def __init__(self, path: Path) -> None:
        self._folder, self.path, self._key = Folder.claim(path), path, "federation"
        self._state = self._folder.checkpoint(self._key)
        self._is_ours = self._state.exists()

    def stored(self) -> dict[str, Any] | None:
        try:
            return from_bytes(self._state.read_bytes()) if self._is_ours else None
        except (OSError, ValueError, SafetensorError) as error:
            remedy = f"move it away, and start from {self.path / MODEL}"
            raise InputError(f"{self._state} is damaged ({describe(error)}); {remedy}") from error

    def write(
        self, state: bytes, spec: Table, summary: Federated, evidence: Evidence, arrays: dict[str, Array], last: bool
    ) -> None:
        write_atomically(self._state, state)
        self._folder.save_evidence(self._key, evidence)
        study = Study(spec, summary, [Run({}, 0, self._key, evidence=lambda: evidence)])
        files: dict[str, bytes | str] = {
            MODEL: safetensors.numpy.save({name: np.asarray(values, order="C") for name, values in arrays.items()}),
            "metrics.json": summary.model_dump_json(indent=1),
            "metrics.csv": exports.metrics_csv(study),
        }
        self._folder.publish(study, files | ({REPORT: page(study)} if last else {}), replacing=self._is_ours)
        self._is_ours = True

    def keep_updates(self, number: int, updates: dict[str, Array]) -> None:
        for name, values in updates.items():
            write_atomically(
                self.path / "updates" / str(number) / f"{name}.safetensors", safetensors.numpy.save({"update": values})
            )
