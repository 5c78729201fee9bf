"""Components: the parts of a spec that are chosen by name."""

import inspect
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from . import own_code
from .errors import InputError, suggestion
from .settings import Settings, Table

_KINDS: dict[str, dict[str, type["Component"]]] = {}


class Component(Settings):
    """One class gives the Python API, the spec's keys, the entry in `fedproof list` and the contract tests.

    The base class of a kind sets `kind`. Each of its subclasses in this package that sets `name` is listed.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    default_name: ClassVar[str | None] = None  # what a table with no name means

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls.__module__.startswith("fedproof."):
            cls.name = vars(cls).get("name") or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()
        elif "name" in vars(cls):
            _KINDS.setdefault(cls.kind, {})[cls.name] = cls

    @classmethod
    def catalogue(cls) -> dict[str, type[Self]]:
        return {name: entry for name, entry in _KINDS[cls.kind].items() if issubclass(entry, cls)}

    @classmethod
    def resolve(cls, value: Any) -> Self:
        """The component meant by a name, a table, "file.py:name" or a Python object."""
        if isinstance(value, cls):
            return value
        keys = dict(value) if isinstance(value, Mapping) else {"name": value}
        name = keys.pop("name", cls.default_name)
        if name is None:
            raise InputError(f"needs a name; choose from {', '.join(cls.catalogue())}")
        if isinstance(name, str) and not own_code.is_reference(name):
            if name not in cls.catalogue():
                raise InputError(f"unknown {cls.kind} {name!r}; {suggestion(name, cls.catalogue())}")
            return cls.catalogue()[name](**keys)
        target = own_code.load(name) if isinstance(name, str) else name
        if inspect.isclass(target) and issubclass(target, cls):
            if inspect.isabstract(target):
                raise InputError(f"{target.__name__} must define {' and '.join(sorted(target.__abstractmethods__))}")
            return target(**keys)
        if isinstance(target, Component) or (inspect.isclass(target) and issubclass(target, Component)):
            raise InputError(f"{target.name} is of kind {target.kind}, not {cls.kind}")
        return cls.adopt(target, keys)

    @classmethod
    def adopt(cls, target: Any, keys: Table) -> Self:
        """Wrap a user's object that is not a component of this kind."""
        raise InputError(f"should be a name, a table with `name` or a subclass of {cls.__name__}, not {target!r:.80}")

    @property
    def is_built_in(self) -> bool:
        return type(self) in _KINDS[self.kind].values()

    def origin(self) -> Any:
        """What `resolve` needs as the name to make this component again."""
        return self.name if self.is_built_in else own_code.reference_to(type(self))

    def renewed(self) -> Self:
        """For a new run. A user's file is run again, so that its global variables hold nothing from another."""
        if not own_code.is_reference(self.origin()):
            return self
        own_code.forget(self.origin())
        return next(base for base in type(self).__mro__ if "kind" in vars(base)).resolve(self.table(defaults=False))  # type: ignore[attr-defined]

    def table(self, defaults: bool = True) -> Table:
        return {"name": self.origin(), **super().table(defaults)}

    def caption(self, without: tuple[str, ...] = ()) -> str:
        """The name, with the settings that differ from their defaults."""
        return _labelled(self.bare_caption(), self._changed(without))

    def _changed(self, without: tuple[str, ...]) -> Table:
        fields = type(self).model_fields
        return {key: value for key, value in self if key not in without and value != fields[key].default}

    def bare_caption(self) -> str:
        return self.name

    def has_setting(self, key: str) -> bool:
        return key in type(self).model_fields


class Adopted(Component):
    """A user's function or object in a component's place. The table's other keys are its arguments."""

    target: Any
    arguments: Table

    @classmethod
    def around(cls, target: Any, keys: Table) -> Self:
        own = {key: value for key, value in keys.items() if key in cls.model_fields.keys() - Adopted.model_fields}
        return cls(target=target, arguments={key: keys[key] for key in keys if key not in own}, **own)

    def origin(self) -> Any:
        return own_code.reference_to(self.target)

    def table(self, defaults: bool = True) -> Table:
        table = super().table(defaults)
        return {key: table[key] for key in table if key not in Adopted.model_fields} | self.arguments

    def caption(self, without: tuple[str, ...] = ()) -> str:
        return _labelled(self.bare_caption(), self._changed((*Adopted.model_fields, *without)) | self.arguments)

    def bare_caption(self) -> str:
        return own_code.name_of(self.target)

    def has_setting(self, key: str) -> bool:
        return super().has_setting(key) or key in inspect.signature(self.target).parameters

    def call(self, *positional: Any, **offered: Any) -> Any:
        """Call the user's function, also with those of `offered` that its signature asks for."""
        signature = inspect.signature(self.target)
        arguments = {key: value for key, value in offered.items() if key in signature.parameters} | self.arguments
        try:
            signature.bind(*positional, **arguments)
        except TypeError as error:
            raise InputError(f"can't call {own_code.name_of(self.target)}{signature}: {error}") from None
        return self.target(*positional, **arguments)


def kinds() -> dict[str, dict[str, type[Component]]]:
    return _KINDS


def _labelled(name: str, settings: Table) -> str:
    return f"{name}({', '.join(f'{key}={_shown(value)}' for key, value in settings.items())})" if settings else name


def _shown(value: Any) -> Any:
    stages = isinstance(value, tuple) and value and all(isinstance(entry, Component) for entry in value)
    return "+".join(entry.caption() for entry in value) if stages else value
