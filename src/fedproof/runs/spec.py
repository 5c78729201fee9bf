"""Reading a spec from TOML, and changing it by dotted keys."""

import glob
import tomllib
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from fedproof.core import own_code
from fedproof.core.errors import InputError, blamed_on
from fedproof.core.settings import Settings, Table, listed

from .experiment import Experiment

Spec = Experiment | Mapping[str, Any] | str | PathLike[str]

_LONGEST = 1_000_000  # of a range, which is far more than a study takes
_ONE_OF = ("steps", "epochs")
PATH_KEYS = {"weights", "vectors", "path", "test", "trusted"}


def experiment_of(spec: Spec, changes: Mapping[str, Any] | None = None) -> Experiment:
    if isinstance(spec, Experiment) and not changes:
        return spec
    return Experiment(**changed(table_of(spec), changes or {}))


def table_of(spec: Spec) -> Table:
    if isinstance(spec, Experiment):
        return spec.table(defaults=False)
    if isinstance(spec, Mapping):
        return dict(spec)
    if not isinstance(spec, str | PathLike):
        raise InputError(f"a spec is a TOML file, a dict or an Experiment, not {type(spec).__name__}")
    path = Path(spec)
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}. `fedproof init` writes a spec to start from") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    return _anchored(table, "", path.parent)


def parse_change(text: str) -> tuple[str, Any]:
    """`key=value`, where the value is TOML or else a bare word. With no value, the key is removed."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes dotted.key=value, not {text!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError as error:
        if value.lstrip().startswith(("[", "{")):
            raise InputError(f'{value} is not valid TOML; put names in quotes, as in ["krum"]', key) from error
        return key.strip(), value.strip() or None


def changed(table: Table, changes: Mapping[str, Any]) -> Table:
    """A copy with the changes made. Whole tables are replaced before keys inside them."""
    for key in sorted(changes, key=lambda key: key.count(".")):
        with blamed_on(key):
            table = _with(table, key.split("."), changes[key], "")
    return table


def flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys with their lists of values. TOML reads a dotted key without quotes as nested tables."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            plain = value.tolist() if hasattr(value, "tolist") else value
            yield prefix + key, list(value[:_LONGEST]) if isinstance(value, range) else plain


def storable(node: Any) -> Any:
    """As plain values that TOML and JSON can hold, with a placeholder for each Python object."""
    if isinstance(node, Settings):
        node = node.table(defaults=False)
    if isinstance(node, Mapping):
        return {str(key): storable(value) for key, value in node.items() if value is not None}
    if isinstance(node, list | tuple):
        return [storable(entry) for entry in node]
    return node if isinstance(node, str | int | float) else f"<Python object: {own_code.name_of(node)}>"


def holds_objects(node: Any) -> bool:
    """Is there anything in this table that TOML could not hold?"""
    if isinstance(node, Mapping | list | tuple):
        return any(map(holds_objects, node.values() if isinstance(node, Mapping) else node))
    return not isinstance(node, str | int | float | None)


def _with(node: Any, path: list[str], value: Any, parent: str) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if step.isdecimal():
        entries = [] if node is None else list(listed(node))
        if int(step) >= len(entries):
            raise InputError(f"{parent} has {len(entries)} entries, numbered from 0")
        entries[int(step)] = _with(entries[int(step)], rest, value, parent)
        return entries
    if isinstance(node, list) and node:  # a pipeline's rule is its last stage; in other lists, every entry is meant
        others = node[:-1] if parent == "rule" else [_with(entry, path, value, parent) for entry in node[:-1]]
        return [*others, _with(node[-1], path, value, parent)]
    if isinstance(node, Settings):
        node = node.table(defaults=False)
    if not isinstance(node, Mapping):
        node = {} if node is None or isinstance(node, list) else {"name": node}
    if parent == "sweep" and ".".join(path) in node:
        step, rest = ".".join(path), []
    rivals = _ONE_OF if parent == "training" and step in _ONE_OF else ()
    table = {key: entry for key, entry in node.items() if key not in rivals}
    table[step] = _with(node.get(step), rest, value, step)
    return {key: entry for key, entry in table.items() if entry is not None}


def _anchored(node: Any, key: str, folder: Path) -> Any:
    """Make the paths of files that lie beside the spec independent of the working directory."""
    if isinstance(node, dict):
        inherited = key if key in PATH_KEYS else ""  # a table of site = file
        return {name: _anchored(value, inherited or name.rpartition(".")[2], folder) for name, value in node.items()}
    if isinstance(node, list):
        return [_anchored(entry, key, folder) for entry in node]
    if isinstance(node, str) and (key in PATH_KEYS or own_code.is_reference(node)):
        file = folder / (node.rpartition(".py")[0] + ".py" if own_code.is_reference(node) else node)
        if file.exists() or glob.glob(str(file)):  # noqa: PTH207
            return str(folder.resolve() / Path(node).expanduser())
    return node
