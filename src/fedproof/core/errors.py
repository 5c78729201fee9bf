"""Mistakes that a user can fix."""

import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """A mistake in a spec, a file or an argument. The command line prints it and exits with status 2."""

    def __init__(self, problem: str, key: str = "") -> None:
        super().__init__(problem, key)
        self.problem, self.key = problem, key

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}" if self.key else self.problem

    def within(self, *parents: str | int) -> "InputError":
        """The same mistake, with its key given from further up the spec."""
        return type(self)(self.problem, ".".join(str(part) for part in (*parents, self.key) if part != ""))


class NotApplicable(InputError):
    """A rule or an attack makes no sense at this size. A study marks the cell and goes on."""


class CantWrite(InputError):
    """The disk is full or read-only, so no study can go on."""


class TooFewUpdates(NotApplicable):
    """Screening left too few updates for the rule. A round then leaves the model as it was."""


@contextmanager
def blamed_on(*key: str | int) -> Iterator[None]:
    """Name the part of the spec that any mistake in the block belongs to."""
    try:
        yield
    except InputError as error:
        raise error.within(*key) from error.__cause__


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around imports that a plain install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}; install it with: pip install 'fedproof[{name}]'") from error


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    close = [choice for choice in choices if choice.endswith(f".{word}")] or get_close_matches(
        word.lower(), choices, n=1
    )
    if close:
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(choices)}" if choices else "it takes none"


def located(error: BaseException) -> str:
    """With the innermost place in the user's own code."""
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not re.search(r"[/\\](fedproof|site-packages|python3[^/]*)[/\\]", frame.filename)
    ]
    return describe(error) + (f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else "")


def describe(error: BaseException) -> str:
    """Somebody else's exception, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
