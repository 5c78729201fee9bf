"""Users' own Python files, named in a spec as "file.py:name"."""

import ast
import hashlib
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import InputError, describe, suggestion

_REFERENCE = re.compile(r"(.+\.py)(?::(\w*))?")
_references: dict[int, tuple[Any, str]] = {}  # by id, with the object so that the id stays taken


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def split(reference: str) -> tuple[Path, str]:
    match = _REFERENCE.fullmatch(reference)
    assert match
    return Path(match[1]).expanduser(), match[2] or ""


def load(reference: str) -> Any:
    path, name = split(reference)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    module = _module(path.resolve())
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f'{path} defines no {name!r}; write "{path.name}:NAME" and {suggestion(name, defined)}')
    target = getattr(module, name)
    _references[id(target)] = target, f"{path.resolve()}:{name}"
    return target


def reference_to(target: Any) -> Any:
    """The "file.py:name" that `target` was loaded from, or else `target` itself."""
    return _references.get(id(target), (None, target))[1]


def name_of(target: Any) -> str:
    return getattr(target, "__name__", type(target).__name__)


def digest(path: Path) -> str:
    """A hash of a file and of the modules beside it that it imports, directly or not."""
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in _local_sources(path))).hexdigest()


def _local_sources(path: Path) -> list[Path]:
    files = [path]
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes(), file)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
                for top in filter(None, (name.partition(".")[0] for name in names)):
                    found = [*path.parent.glob(f"{top}.py"), *sorted(path.parent.glob(f"{top}/**/*.py"))]
                    files += [other for other in found if other not in files]
    return files


def _module(path: Path) -> ModuleType:
    """Run the file, once for each version of it, with its folder importable."""
    try:
        name = f"_fedproof_own_{hashlib.sha256(f'{path}{digest(path)}'.encode()).hexdigest()[:16]}"
        if name not in sys.modules:
            _run(path, name)
    except Exception as error:
        raise InputError(f"{path} fails to load: {describe(error)}") from error
    return sys.modules[name]


def _run(path: Path, name: str) -> None:
    helpers = {str(file) for file in _local_sources(path)[1:]}
    for key, loaded in list(sys.modules.items()):  # the digest covers them, so they must not be stale
        if key != "__main__" and vars(loaded).get("__file__") in helpers and not key.startswith("fedproof"):
            del sys.modules[key]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
