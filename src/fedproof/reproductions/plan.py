"""What a published study consists of, and how its quick form differs."""

import shutil
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from fedproof.core.errors import InputError, suggestion
from fedproof.core.files import writing_to
from fedproof.core.settings import Settings, Table
from fedproof.core.summaries import Scale
from fedproof.reporting.words import counted, setting
from fedproof.runs.spec import changed, table_of
from fedproof.studies.changes import check_effect

from .claims import JUDGES

SETUPS = Path(__file__).with_name("setups")
NAMES = tuple(JUDGES)


class Part(Settings):
    """One spec file of a study. The file holds the published settings."""

    command: Literal["sweep", "run", "certify", "harmonize"] = "sweep"
    seeds: Annotated[int, Field(ge=1, le=1000)] = 1
    quick: Table = {}  # noqa: RUF012
    starts_from: str | None = None  # the part whose model it goes on training
    optional: bool = False  # its data can't be downloaded


@dataclass(frozen=True)
class Task:
    """A part as it is about to run."""

    name: str
    part: Part
    spec: Table
    seeds: int
    differences: list[str]  # from the published settings


class Plan(Settings):
    name: str
    title: str
    caveat: str | None = None
    parts: dict[str, Part]

    @classmethod
    def of(cls, name: str) -> "Plan":
        if (name := str(name).lower()) not in NAMES:
            raise InputError(f"there is no study {name!r}; {suggestion(name, NAMES)}")
        return cls(name=name, **_read(SETUPS / name / "study.toml"))

    def published(self) -> tuple[str, Table]:
        """The citation, and its figures by table, row and column."""
        figures = _read(SETUPS / self.name / "published.toml")
        return figures.pop("citation"), figures

    def tasks(self, scale: Scale, only: list[str], seeds: int | None, changes: Mapping[str, Any]) -> list[Task]:
        for name in only:
            if name not in self.parts:
                raise InputError(f"{self.name} has no part {name!r}; {suggestion(name, self.parts)}", "only")
        wanted = {*only, *(self.parts[name].starts_from for name in only)} or self.parts
        return [self._task(name, scale, seeds, changes) for name in self.parts if name in wanted]

    def copy_to(self, folder: Path) -> list[Path]:
        copies = {source: folder / source.name for source in sorted((SETUPS / self.name).glob("*.toml"))}
        for copy in filter(Path.exists, copies.values()):
            raise InputError(f"{copy} already exists; choose another folder")
        with writing_to(folder):
            folder.mkdir(parents=True, exist_ok=True)
            return [shutil.copyfile(source, copy) for source, copy in copies.items()]

    def _task(self, name: str, scale: Scale, seeds: int | None, changes: Mapping[str, Any]) -> Task:
        part, published = self.parts[name], table_of(SETUPS / self.name / f"{name}.toml")
        cuts = dict(part.quick) if scale == "quick" else {}
        usual = cuts.pop("seeds", part.seeds)
        seeds = usual if seeds is None else self.parts[name].but(seeds=seeds).seeds
        spec = changed(changed(published, cuts), changes)
        try:
            check_effect(changes, spec, part.command)
            _check_narrowed(published.get("sweep", {}), spec.get("sweep", {}))
        except InputError as error:
            raise InputError(f"in the part {name}, it {error.problem}. --only chooses parts", error.key) from None
        fewer = [f"{counted(seeds, 'seed')} instead of {part.seeds}"] * (seeds != part.seeds)
        differences = [_difference(key, published, spec) for key in cuts | dict(changes)]
        return Task(name, part, spec, seeds, [*filter(None, differences), *fewer])


def _read(path: Path) -> Table:
    return tomllib.loads(path.read_text("utf-8"))


def _check_narrowed(published: Table, sweep: Table) -> None:
    """Claims are about the published cells, and tables name no others."""
    is_within = sweep.keys() == published.keys() and all(
        isinstance(values, list) and all(value in published[key] for value in values) for key, values in sweep.items()
    )
    if not is_within:
        raise InputError("can only lose values; for other ones, give a --copy to `fedproof sweep`", "sweep")


def _difference(key: str, published: Table, spec: Table) -> str | None:
    old, new = _at(published, key), _at(spec, key)
    if old == new:
        return None
    if key.startswith("sweep.") and isinstance(old, list) and isinstance(new, list):
        return f"{len(new)} instead of {len(old)} values of {key.removeprefix('sweep.')}"
    return f"{key} = {setting(new)}" + f" instead of {setting(old)}" * (old is not None)


def _at(node: Any, key: str) -> Any:
    """The value of a dotted key, as far as tables lead to it."""
    if not isinstance(node, Mapping):
        return None
    first, _, rest = key.partition(".")
    return node[key] if key in node else _at(node.get(first), rest)
