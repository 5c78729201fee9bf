"""Frozen, validated settings whose mistakes come out as one plain message."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .errors import InputError, suggestion

Table = dict[str, Any]

Count = Annotated[int, Field(ge=1, le=10**9)]
Rounds = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]


def listed(value: Any) -> Any:
    """Let one entry stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _ordered(window: tuple[int, int]) -> tuple[int, int]:
    if window[0] > window[1]:
        raise InputError(f"should be [first, last], but {window[0]} comes after {window[1]}")
    return window


OneOrMore = BeforeValidator(listed)
Window = Annotated[tuple[Count, Count], AfterValidator(_ordered)]  # of rounds


class Settings(BaseModel):
    """A table of the spec. A field's docstring is its documentation in `fedproof list`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        defer_build=True,  # most components are never used in a given process
    )

    def __init__(self, /, **values: Any) -> None:
        fields = type(self).model_fields
        for key, value in values.items():
            if key not in fields:
                raise InputError(f"unknown key; {suggestion(key, [*fields, *self.keys_further_in(key)])}", key)
            if isinstance(value, bool) and bool not in (fields[key].annotation, *get_args(fields[key].annotation)):
                raise InputError(f"can't be {str(value).lower()}", key)
        try:
            super().__init__(**{key: _plain(value) for key, value in values.items()})
        except ValidationError as error:
            raise _first_mistake(error, type(self)) from None

    @classmethod
    def keys_further_in(cls, key: str) -> list[str]:
        """Dotted keys that a stray one may have meant."""
        return []

    def table(self, defaults: bool = True) -> Table:
        """The settings as they would be written in a spec."""
        shown = {key: value for key, value in self if value is not None and (defaults or key in self.model_fields_set)}
        return {key: _tabulated(value, defaults) for key, value in shown.items()}

    def but(self, **changes: Any) -> Self:
        return type(self)(**{key: getattr(self, key) for key in self.model_fields_set} | changes)

    def without(self, key: str) -> Self:
        """With this setting back at its default."""
        return type(self)(**{other: getattr(self, other) for other in self.model_fields_set - {key}})


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, PurePath) else value


def _tabulated(value: Any, defaults: bool) -> Any:
    if isinstance(value, Settings):
        return value.table(defaults)
    return [_tabulated(entry, defaults) for entry in value] if isinstance(value, tuple) else value


def _first_mistake(error: ValidationError, owner: type[Settings]) -> InputError:
    first = error.errors()[0]
    # pydantic's locations also name the member of a union that was tried, which means nothing to a user.
    place = [*first["loc"][:1], *(part for part in first["loc"][1:] if isinstance(part, int))]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause.within(*place)
    if first["type"] == "missing":
        return InputError("this key is required").within(*place)
    given = first["input"]
    if first["type"] == "literal_error" and isinstance(given, str):
        choices = _words_in(owner.model_fields[str(place[0])].annotation)
        return InputError(f"unknown value {given!r}; {suggestion(given, choices)}").within(*place)
    wanted = [_wanted(entry) for entry in error.errors() if entry["loc"][:1] == first["loc"][:1]]
    alternatives = wanted if len(place) == 1 else wanted[:1]
    return InputError(f"should {' or '.join(dict.fromkeys(alternatives))}, not {given!r:.80}").within(*place)


def _wanted(entry: Mapping[str, Any]) -> str:
    plain = {"model_type": "be a table", "tuple_type": "be a list", "too_short": "have at least one entry"}
    return plain.get(entry["type"]) or entry["msg"].partition("should ")[2].partition(", ")[0] or entry["msg"]


def _words_in(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [word for part in get_args(annotation) for word in _words_in(part)]
