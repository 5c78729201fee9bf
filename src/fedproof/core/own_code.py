"""Users' own Python files, named in a spec as "file.py:name"."""

import ast
import hashlib
import os
import re
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import InputError, describe, suggestion

_REFERENCE = re.compile(r"(.+\.py)(?::(\w*))?")
_INSTALLED = [
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
]

_opened = threading.local()
_references: dict[int, tuple[Any, str]] = {}  # by id, with the object so that the id stays taken
_loaded: dict[Path, tuple[ModuleType, list[Path], str]] = {}  # with its sources and their digest


def is_reference(text: object) -> bool:
    return isinstance(text, str) and _REFERENCE.fullmatch(text) is not None


def split(reference: str) -> tuple[Path, str]:
    match = _REFERENCE.fullmatch(reference)
    assert match
    return Path(match[1]).expanduser().resolve(), match[2] or ""


def load(reference: str) -> Any:
    path, name = split(reference)
    if not path.is_file():
        raise InputError(f"there is no file {reference.rpartition('.py')[0]}.py")
    module = _current(path)[0]
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f'{path} defines no {name!r}; write "{path.name}:NAME" and {suggestion(name, defined)}')
    target = getattr(module, name)
    _references[id(target)] = target, f"{path}:{name}"
    return target


def forget(reference: str) -> None:
    """Have the file run again at its next use, which resets its global variables."""
    _loaded.pop(split(reference)[0], None)


def reference_to(target: Any) -> Any:
    """The "file.py:name" that `target` was loaded from, or else `target` itself."""
    return _references.get(id(target), (None, target))[1]


def name_of(target: Any) -> str:
    return getattr(target, "__name__", type(target).__name__)


def digest(path: Path) -> str:
    """A hash of a file and of the modules that it imports, directly or not, other than installed ones."""
    return _current(path)[2]


def bundle(path: Path) -> dict[str, bytes]:
    """A file and those modules, by where they must lie for it to import them."""

    def place(file: Path) -> Path:
        root = path.parent if file.is_relative_to(path.parent) else file.parent
        while root != path.parent and (root / "__init__.py").exists():
            root = root.parent
        return file.relative_to(root)

    return {str(place(file)): file.read_bytes() for file in _current(path)[1]}


def local_modules() -> list[ModuleType]:
    """The imported ones that are not installed."""
    files = {
        module: vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and name == module.__name__ != "__main__"
    }
    return [
        module
        for module, file in files.items()
        if isinstance(file, str) and Path(file).is_absolute() and not file.startswith(tuple(_INSTALLED))
    ]


def as_loaded(path: Path) -> tuple[ModuleType, list[Path]]:
    """The module that a file last ran as, and its sources."""
    return _loaded[path][:2]


def _current(path: Path) -> tuple[ModuleType, list[Path], str]:
    if path not in _loaded or _hash(_loaded[path][1]) != _loaded[path][2]:
        try:
            with _files_read() as read:
                module = _run(path)
            sources = list(dict.fromkeys([*_sources(path), *sorted(read)]))
        except Exception as error:
            raise InputError(f"{path} fails to load: {describe(error)}") from error
        _loaded[path] = module, sources, _hash(sources)
    return _loaded[path]


@contextmanager
def _files_read() -> Iterator[set[Path]]:
    """Those that a user's file reads as it loads, such as its settings. They count as part of it."""
    _listen()
    _opened.paths, found = (paths := list[Any]()), set[Path]()
    try:
        yield found
    finally:
        _opened.paths = None
    for path in (Path(each).resolve() for each in paths if isinstance(each, str | os.PathLike)):
        hidden = any(part.startswith(".") for part in path.parts[-4:])
        foreign = hidden or str(path).startswith((*_INSTALLED, "/proc/", "/sys/", "/dev/", "/etc/", "/usr/"))
        if path.suffix not in (".py", ".pyc") and path.is_file() and not foreign:
            found.add(path)


@cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if (
            event == "open"
            and (paths := getattr(_opened, "paths", None)) is not None
            and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            paths.append(arguments[0])

    sys.addaudithook(hook)


def _hash(sources: list[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sources if file.exists())).hexdigest()


def _sources(path: Path) -> list[Path]:
    files = [path]
    for file in files:
        for top in _imported_by(file):
            found = [*path.parent.glob(f"{top}.py"), *sorted(path.parent.glob(f"{top}/**/*.py"))] or _local_files(top)
            files += [other for other in found if other not in files]
    return files


def _imported_by(file: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            yield from filter(None, (name.partition(".")[0] for name in names))


def _local_files(top: str) -> list[Path]:
    """The source files of an imported module or package, unless it is an installed one."""
    module = sys.modules.get(top) if top != "__main__" else None
    places = map(Path, getattr(module, "__path__", None) or filter(None, [getattr(module, "__file__", None)]))
    local = [place for place in places if not any(place.is_relative_to(root) for root in _INSTALLED)]
    return [file for place in local for file in (sorted(place.rglob("*.py")) or [place]) if file.suffix == ".py"]


def _run(path: Path) -> ModuleType:
    """Run the file with its folder importable. Its helpers are imported anew: they may have changed."""
    tops = {top for file in _sources(path) for top in _imported_by(file) if _local_files(top)}
    for key in [key for key in sys.modules if key.partition(".")[0] in tops]:
        del sys.modules[key]
    name = f"_fedproof_own_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__, folder = str(path), str(path.parent)
    sys.path.insert(0, folder)
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # it misses two edits in one second
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = writes_bytecode
        sys.path.remove(folder)
        sys.path += [folder] * (folder not in sys.path)  # for imports inside functions
    return module
