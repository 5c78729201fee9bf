"""A user's data in files: one for everybody, or one for each site."""

import glob
import re
from abc import abstractmethod
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator

from fedproof.core.errors import InputError, blamed_on, describe
from fedproof.core.settings import listed
from fedproof.kernels.jit import Array

from . import published
from .assembly import Tags, assemble, checked, stacked
from .dataset import Data, Dataset

Files = dict[Path, str | None]  # each with its site, if the file stands for one


def _as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(site): str(path) for site, path in value.items()}
    return tuple(map(str, listed(value))) if isinstance(value, list | tuple) else value


Paths = Annotated[str | tuple[str, ...] | dict[str, str], BeforeValidator(_as_text)]

_latest: dict[object, Dataset] = {}  # every run of a study asks for the same files


class FromFiles(Data):
    path: Paths
    """A file; or, with a file for each site, a pattern such as "sites/*.csv", a list, or a table of site = file."""
    test: Paths | None = None
    """The test set, in the same form. Left out: a fifth of each site and class."""
    trusted: Paths | None = None
    """The server's trusted set, in the same form. Left out: drawn at random."""

    @abstractmethod
    def read(self, main: Files, test: Files, trusted: Files) -> Dataset: ...

    def load(self) -> Dataset:
        parts = []
        for key in ("path", "test", "trusted"):
            with blamed_on(key):
                parts.append(files_of(getattr(self, key)))
        paths = [path.resolve() for files in parts for path in files]
        if len(set(paths)) < len(paths):
            raise InputError(f"{max(paths, key=paths.count)} is used twice; keep training, test and trusted data apart")
        version = repr(self), *map(published.version, paths)
        if version not in _latest:
            dataset = self.read(*parts)
            _latest.clear()
            _latest[version] = dataset
        return _latest[version]


class NPZ(FromFiles):
    """NumPy files with arrays `x` and `y`, and optionally `client` and `group`. Inputs are used as they are."""

    name: ClassVar[str] = "npz"

    def read(self, main: Files, test: Files, trusted: Files) -> Dataset:
        inputs, tags = [], []
        for files in (main, test, trusted):
            found = [arrays_in(path, "x", "y") for path in files]
            for arrays, (path, site) in zip(found, files.items(), strict=True):
                with blamed_on(str(path)):
                    x, arrays["y"] = checked(arrays["x"], arrays["y"])
                    if any(arrays.get(key, x).shape[:1] != x.shape[:1] for key in ("client", "group")):
                        raise InputError("`client` and `group` need an entry for each row of x")
                inputs.append(x)
                arrays |= {} if site is None or "client" in arrays else {"client": np.full(len(x), site)}
            tags.append(
                Tags(np.concatenate([a["y"] for a in found]), _all(found, "client"), _all(found, "group"))
                if found
                else None
            )
        assert tags[0]
        return assemble(stacked(inputs), tags[0], *tags[1:])


def arrays_in(path: Path, *needed: str) -> dict[str, Array]:
    try:
        with np.load(path) as archive:
            arrays = {key.lower(): archive[key] for key in archive if key.lower() in (*needed, "client", "group")}
            held = ", ".join(archive)
    except Exception as error:
        raise InputError(f"{path} is not an npz file of plain arrays ({describe(error)})") from error
    if not arrays.keys() >= set(needed):
        raise InputError(f"{path} should hold arrays named {' and '.join(needed)}, but it holds {held or 'none'}")
    return arrays


def files_of(given: str | tuple[str, ...] | dict[str, str] | None) -> Files:
    if given is None:
        return {}
    entries = list(given.values()) if isinstance(given, dict) else listed(given)
    paths = [path for entry in entries for path in _matches(Path(entry).expanduser())]
    if not paths or len(set(paths)) < len(paths) or (isinstance(given, dict) and len(paths) > len(given)):
        raise InputError("should name each file once, and one file for each site")
    if isinstance(given, dict):
        return dict(zip(paths, given, strict=True))
    return dict(zip(paths, _site_names(paths) if len(paths) > 1 else [None], strict=True))


def _matches(pattern: Path) -> list[Path]:
    """In the working directory, or else under $FEDPROOF_DATA."""
    places = filter(None, [pattern, published.folder(str(pattern))])
    candidates = ([place] if place.exists() else sorted(map(Path, glob.glob(str(place)))) for place in places)  # noqa: PTH207
    found = next(filter(None, candidates), [])
    if not found or not all(path.is_file() for path in found):
        raise InputError(
            f"there is no file {pattern}{'; for a folder, write a pattern such as sites/*.csv' * bool(found)}"
        )
    return found


def _site_names(paths: list[Path]) -> list[str]:
    """What sets the paths apart, between slashes and dots: "va" for "heart/processed.va.data"."""
    pieces = [re.split(r"[/\\.]", str(path.resolve().with_suffix(""))) for path in paths]
    start, end = (_shared_start([words[::step] for words in pieces]) for step in (1, -1))
    names = [".".join(words[start : len(words) - end]) for words in pieces]
    return names if all(names) and len(set(names)) == len(names) else [path.name for path in paths]


def _shared_start(lists: list[list[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))))


def _all(files: list[dict[str, Array]], key: str) -> Array | None:
    if 0 < sum(key in arrays for arrays in files) < len(files):
        raise InputError(f"some files have a `{key}` array and some do not")
    return np.concatenate([arrays[key] for arrays in files]) if key in files[0] else None
