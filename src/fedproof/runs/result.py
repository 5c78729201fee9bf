"""What the Python API returns."""

import html
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor

from fedproof.core.errors import InputError, extra
from fedproof.core.files import write_atomically
from fedproof.core.records import Id, Outcome, Prediction, Run
from fedproof.core.settings import Table
from fedproof.core.summaries import Study
from fedproof.reporting import exports, terminal
from fedproof.reporting.figures import as_pdf
from fedproof.reporting.latex import tables_tex
from fedproof.reporting.page import page
from fedproof.reporting.views import view_of

from .folder import REPORT, Folder
from .prediction import Kit


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run or study. The keys of `--json` are its attributes: `accuracy`, `cells`, `rows` and so on."""

    study: Study
    kit: Kit

    @property
    def state_dict(self) -> dict[str, Tensor] | None:
        """The final model, of `run`, `diagnose` or `harmonize`."""
        return self.kit.state_dict

    @property
    def spec(self) -> Table:
        return self.study.spec

    @property
    def runs(self) -> list[Run]:
        return self.study.runs

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.runs if run.failed]

    def __getattr__(self, name: str) -> Any:
        if name in ("study", "kit") or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.study.summary, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *type(self.study.summary).model_fields]

    def __repr__(self) -> str:
        return terminal.as_text(self.study)

    def _repr_html_(self) -> str:
        """In a notebook. The frame keeps the report's style from the notebook's, and the other way round."""
        style = "width:100%;height:48rem;border:0;resize:vertical"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(page(self.study, framed=True))}"></iframe>'

    def inputs(self, rows: Any, client: Id | None = None) -> Tensor:
        """Rows of an array, an npz file or a table as the model takes them, through `client`'s map if it has one."""
        return self.kit.inputs(rows, client, self.spec, self._outcome.ids)

    def predict(self, rows: Any, client: Id | None = None) -> list[str] | list[Prediction]:
        """The class of each new row, or from an ensemble a `Prediction`. `rows` and `client` are as for `inputs`."""
        if self.kit.ensemble:
            if client is not None:
                raise InputError("has no effect, since an ensemble treats all clients' rows alike", "client")
            return self.kit.certified(rows, self.spec)
        classes = self._outcome.classes
        return [
            classes[best] for best in self.kit.scores(self.inputs(rows, client), self.spec, len(classes)).argmax(dim=1)
        ]

    @property
    def _outcome(self) -> Outcome:
        for run in self.runs:
            if run.outcome:
                return run.outcome
        raise InputError("these results hold no model to predict with")

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.study.summary.model_dump(mode="json")

    def to_frame(self) -> Any:
        """The rows of metrics.csv, as a pandas data frame."""
        with extra("notebook"):
            import pandas

        return pandas.DataFrame(exports.metric_rows(self.study))

    def to_html(self, path: str | PathLike[str]) -> None:
        write_atomically(Path(path), page(self.study))

    def to_csv(self, path: str | PathLike[str]) -> None:
        write_atomically(Path(path), exports.metrics_csv(self.study))

    def to_latex(self, path: str | PathLike[str]) -> None:
        """The report's tables. They need the package booktabs."""
        write_atomically(Path(path), tables_tex(self.study))

    def to_pdf(self, path: str | PathLike[str]) -> None:
        """The report's charts, one on each page."""
        if not (plots := view_of(self.study).plots()):
            raise InputError("this study's report has no charts; .html, .tex and .csv hold its figures")
        write_atomically(Path(path), as_pdf(plots))

    def export(self, path: Path) -> None:
        """In the format that the file's name ends with."""
        {".csv": self.to_csv, ".tex": self.to_latex, ".pdf": self.to_pdf}.get(path.suffix.lower(), self.to_html)(path)

    def publish(self, folder: Folder) -> None:
        files: dict[str, bytes | str] = {
            "spec.toml": exports.spec_toml(self.spec),
            "metrics.json": self.study.summary.model_dump_json(indent=1),
            "metrics.csv": exports.metrics_csv(self.study),
            "curves.csv": exports.curves_csv(self.study),
            REPORT: page(self.study),
        }
        folder.publish(self.study, files | self.kit.files())


def load(folder: str | PathLike[str]) -> Result:
    """Open a results folder. Nothing that it names is run."""
    return Result(Folder(Path(folder)).study(), Kit.read(Path(folder)))


def report(folder: str | PathLike[str], out: str | PathLike[str] | None = None) -> Path:
    """Write a results folder's report again, and return its path. `out` may also end in .csv, .tex or .pdf."""
    path = report_path(folder, out)
    load(folder).export(path)
    return path


def report_path(folder: str | PathLike[str], out: str | PathLike[str] | None) -> Path:
    target = Path(folder if out is None else out)
    return target if target.suffix.lower() in (".html", ".htm", ".csv", ".tex", ".pdf") else target / REPORT
