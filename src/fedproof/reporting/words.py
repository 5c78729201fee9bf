"""Numbers and settings as text."""

from collections.abc import Sequence
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    size, unit = next(pair for pair in [(3600, "h"), (60, "min"), (1, "s")] if seconds >= 2 * pair[0] or pair[0] == 1)
    return f"{seconds / size:,.0f} {unit}"


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def points(difference: float) -> str:
    return f"{100 * abs(difference):.1f} points"


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def ceiling_of(most: int, most_saved: int) -> str:
    """What an ensemble could certify if all its members agreed."""
    if most < 0:
        return "These settings can certify nothing, even if all members agree; raise certify.models or certify.alpha."
    saved = "" if most_saved == most else f", and {most_saved:,} for the saved members against any attackers"
    return f"These settings can certify at most {counted(most, 'malicious client')}{saved}."


def title(labels: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {setting(value)}" if key != "run" else value for key, value in labels.items())


def setting(value: Any) -> str:
    """A value from a spec, briefly: a component by its name, a pipeline with plus signs."""
    if isinstance(value, dict):
        details = ", ".join(f"{key}={setting(entry)}" for key, entry in value.items() if key != "name")
        return f"{value['name']}{f'({details})' if details else ''}" if "name" in value else details
    if isinstance(value, list):
        named = all(isinstance(entry, str | dict) for entry in value)
        return ("+".join(map(setting, value)) or "none") if named else str(value)
    return str(value)
