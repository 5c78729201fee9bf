"""Noticing that a user's code keeps state where a checkpoint can't reach it."""

import inspect
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from . import own_code


def variables(path: Path) -> list[object]:
    """What a file and its local modules now hold in globals, class and function attributes, defaults and closures."""
    module, files = own_code.as_loaded(path)
    found, seen, waiting = [], set(), list[Any]([module])
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, ModuleType | type | FunctionType):
            home = (
                value.__code__.co_filename
                if isinstance(value, FunctionType)
                else getattr(inspect.getmodule(value), "__file__", None)
            )
            if Path(home or "") in files:
                waiting += [part for name, part in vars(value).items() if not name.startswith(("__", "_abc_"))]
                if isinstance(value, FunctionType):
                    closure = inspect.getclosurevars(value)
                    waiting += [
                        *(value.__defaults__ or ()),
                        *(value.__kwdefaults__ or {}).values(),
                        *closure.nonlocals.values(),
                        *closure.globals.values(),
                    ]
        elif not (inspect.isroutine(value) or isinstance(value, property)):
            found.append(snapshot(value))
    return found


def snapshot(value: object) -> object:
    try:
        return cloudpickle.dumps(value)
    except Exception:
        return object()  # equal to nothing: what can't be compared may have changed
