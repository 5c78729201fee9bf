"""What the Python API returns."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from fedproof.core.files import write_atomically
from fedproof.core.records import Outcome, Run, Study
from fedproof.core.settings import Table
from fedproof.reporting import exports, terminal
from fedproof.reporting.page import page

from .folder import MODEL, REPORT, Folder


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run or study. The keys of `--json` are its attributes: `accuracy`, `cells`, `rows` and so on."""

    study: Study
    state_dict: dict[str, Tensor] | None = field(default=None)  # a run's final model

    @property
    def spec(self) -> Table:
        return self.study.spec

    @property
    def runs(self) -> list[Run]:
        return self.study.runs

    def __getattr__(self, name: str) -> Any:
        if name == "study" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.study.summary, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *type(self.study.summary).model_fields]

    def __repr__(self) -> str:
        return terminal.as_text(self.study)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.study.summary.model_dump(mode="json")

    def to_html(self, path: str | PathLike[str]) -> None:
        write_atomically(Path(path), page(self.study))

    def to_csv(self, path: str | PathLike[str]) -> None:
        write_atomically(Path(path), exports.metrics_csv(self.study))

    def publish(self, folder: Folder) -> None:
        files: dict[str, bytes | str] = {
            "spec.toml": exports.spec_toml(self.spec),
            "metrics.json": self.study.summary.model_dump_json(indent=1),
            "metrics.csv": exports.metrics_csv(self.study),
            "curves.csv": exports.curves_csv(self.study),
            REPORT: page(self.study),
        }
        if self.state_dict is not None:
            files[MODEL] = safetensors.torch.save(self.state_dict)
        folder.publish(self.study, files)


def load(folder: str | PathLike[str]) -> Result:
    """Open a results folder. Nothing that it names is run."""
    opened = Folder(Path(folder))
    study = opened.study()
    return Result(study, opened.state_dict(study.runs[0].key) if isinstance(study.summary, Outcome) else None)


def report(folder: str | PathLike[str], out: str | PathLike[str] | None = None) -> Path:
    """Write a results folder's report again, and return its path."""
    path = report_path(folder, out)
    load(folder).to_html(path)
    return path


def report_path(folder: str | PathLike[str], out: str | PathLike[str] | None) -> Path:
    target = Path(folder if out is None else out)
    return target if target.suffix.lower() in (".html", ".htm") else target / REPORT
