"""The results folder. docs/results.md describes its format."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import safetensors.numpy
import safetensors.torch
from filelock import FileLock
from safetensors import SafetensorError
from torch import Tensor

from fedproof.core.errors import InputError, describe
from fedproof.core.files import remove_old_drafts, write_atomically, writing_to
from fedproof.core.records import Evidence, Outcome, Record, Run
from fedproof.core.settings import Table
from fedproof.core.summaries import Study, Summary

from .simulation import Finished

Content = TypeVar("Content")

FORMAT = 1
INDEX, MODEL, REPORT = "fedproof.json", "model.safetensors", "report.html"
ENCODER, MAPS, ENSEMBLE = "encoder.json", "maps.safetensors", "ensemble.json"
EVIDENCE, OUTCOME = "evidence.safetensors", "outcome.json"
_PUBLISHED = ("spec.toml", "metrics.json", "metrics.csv", "curves.csv", MODEL, ENCODER, MAPS, ENSEMBLE, REPORT)
_UNREADABLE = (OSError, ValueError, SafetensorError)


class _Entry(Record):
    labels: dict[str, Any]
    seed: int
    key: str
    reason: str | None
    failed: bool = False
    scored: bool = True  # a real federation is not


class _Index(Record):
    format: int = FORMAT
    spec: Table = {}  # noqa: RUF012
    summary: Summary | None = None  # None until a study has finished here
    runs: list[_Entry] = []  # noqa: RUF012


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        archived = path.resolve().parent.name == "earlier" and not (path / "runs").exists()
        self._runs = (path.resolve().parents[1] if archived else path.resolve()) / "runs"

    @classmethod
    def claim(cls, path: Path) -> "Folder":
        """Open a folder for writing, and fail now if that would not work or would harm other files."""
        folder = cls(path)
        with writing_to(path):
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
            in_the_way = [name for name in (*_PUBLISHED, "runs", "earlier") if (path / name).exists()]
            if (path / INDEX).exists():
                folder._index()
            elif in_the_way:
                raise InputError(
                    f"{path} is not a results folder, and its {in_the_way[0]} would be overwritten; choose another"
                )
            else:
                with FileLock(path / ".lock"):  # another command may be claiming it too
                    if not (path / INDEX).exists():
                        write_atomically(path / INDEX, _Index().model_dump_json())
        return folder

    def save_run(self, key: str, finished: Finished) -> None:
        place, outcome = self._runs / key, finished.outcome.model_dump(mode="json")
        files = {EVIDENCE: safetensors.numpy.save(finished.evidence)}
        files |= {} if finished.state_dict is None else {MODEL: safetensors.torch.save(finished.state_dict)}
        for name, content in files.items():
            write_atomically(place / name, content)
        outcome["checksum"] = _checksum(outcome, files.values())
        write_atomically(place / OUTCOME, json.dumps(outcome))  # last: it marks the run finished
        with writing_to(place):
            self.checkpoint(key).unlink(missing_ok=True)
            remove_old_drafts(place)

    def save_evidence(self, key: str, evidence: Evidence) -> None:
        write_atomically(self._runs / key / EVIDENCE, safetensors.numpy.save(evidence))

    def finished_run(self, key: str) -> Outcome | None:
        """None if the run has not finished. Raises InputError if it is damaged."""
        place = self._runs / key
        if not (place / OUTCOME).exists():
            return None
        try:
            outcome = json.loads((place / OUTCOME).read_bytes())
            files = [(place / name).read_bytes() for name in (EVIDENCE, MODEL) if (place / name).exists()]
            if outcome.pop("checksum") != _checksum(outcome, files):
                raise ValueError("its checksum does not match")
            return Outcome.model_validate(outcome)
        except (*_UNREADABLE, KeyError, TypeError, AttributeError) as error:
            raise _damaged(place, error) from error

    def checkpoint(self, key: str) -> Path:
        return self._runs / key / "checkpoint"

    def evidence(self, key: str) -> Evidence:
        path = self._runs / key / EVIDENCE
        try:
            return safetensors.numpy.load(path.read_bytes())
        except _UNREADABLE as error:
            raise _damaged(path, error) from error

    def state_dict(self, key: str) -> dict[str, Tensor] | None:
        return reading(self._runs / key / MODEL, safetensors.torch.load)

    def member(self, key: str) -> Path:
        """Where an ensemble's member is kept."""
        return self._runs / "members" / f"{key}.safetensors"

    def publish(self, study: Study, files: dict[str, bytes | str], replacing: bool = False) -> None:
        """Make this the folder's study. One that differs from it moves to earlier/, unless this is `replacing` it."""
        assert files.keys() <= set(_PUBLISHED)
        entries = [
            _Entry(
                labels=run.labels,
                seed=run.seed,
                key=run.key,
                reason=run.reason,
                failed=run.failed,
                scored=bool(run.outcome),
            )
            for run in study.runs
        ]
        index = _Index(spec=study.spec, summary=study.summary, runs=entries).model_dump_json(indent=1)
        with writing_to(self.path), FileLock(self.path / ".lock"):
            if not replacing and self._index().summary and (self.path / INDEX).read_text("utf-8") != index:
                self._archive()
            for name, content in files.items():
                write_atomically(self.path / name, content)
            write_atomically(self.path / INDEX, index)

    def study(self) -> Study:
        index = self._index()
        if index.summary is None:
            raise InputError(f"nothing has finished in {self.path} yet; repeat the command to go on")
        runs = []
        for entry in index.runs:
            try:
                outcome = self._outcome(entry.key) if entry.scored and not entry.reason else None
            except _UNREADABLE as error:
                raise _damaged(self._runs / entry.key, error) from error
            runs.append(
                Run(**entry.model_dump(exclude={"scored"}), outcome=outcome, evidence=partial(self.evidence, entry.key))
            )
        return Study(index.spec, index.summary, runs)

    def _outcome(self, key: str) -> Outcome:
        return Outcome.model_validate_json((self._runs / key / OUTCOME).read_bytes())

    def _index(self) -> _Index:
        path = self.path / INDEX
        if not path.is_file():
            raise InputError(f"{self.path} is not a results folder: it has no {INDEX}")
        try:
            content = json.loads(path.read_bytes())
            if content["format"] <= FORMAT:
                return _Index.model_validate(content)
        except (*_UNREADABLE, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({describe(error)}); use another folder") from error
        raise InputError(f"{self.path} has format {content['format']}, from a newer fedproof; upgrade to open it")

    def _archive(self) -> None:
        """Copy first and remove afterwards, so that a crash at any point leaves a whole study somewhere."""
        earlier, draft = self.path / "earlier", self.path / "earlier" / ".part"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        present = [self.path / name for name in _PUBLISHED if (self.path / name).exists()]
        for path in [*present, self.path / INDEX]:
            shutil.copy2(path, draft)
        number = max((int(path.name) for path in earlier.iterdir() if path.name.isdecimal()), default=0) + 1
        draft.rename(earlier / str(number))
        write_atomically(self.path / INDEX, _Index().model_dump_json())
        for path in present:
            path.unlink()


def reading(path: Path, parse: Callable[[bytes], Content]) -> Content | None:
    """None if there is no such file."""
    try:
        return parse(path.read_bytes()) if path.exists() else None
    except _UNREADABLE as error:
        raise _damaged(path, error) from error


def _checksum(outcome: Table, files: Iterable[bytes]) -> str:
    digest = hashlib.sha256(json.dumps(outcome).encode())
    for content in files:
        digest.update(content)
    return digest.hexdigest()


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is damaged ({describe(error)}); repeat the command that made it, to compute it again")
