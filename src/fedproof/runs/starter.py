"""The spec that a new user starts from. Writing it does not wait for torch."""

from os import PathLike
from pathlib import Path

from fedproof.core.errors import InputError
from fedproof.core.files import write_atomically


def init(path: str | PathLike[str] = "spec.toml") -> Path:
    """Write a commented spec to start from."""
    path = Path(path) / "spec.toml" if Path(path).is_dir() else Path(path)
    if path.exists():
        raise InputError(f"{path} already exists; give another name")
    write_atomically(path, Path(__file__).with_suffix(".toml").read_bytes())
    return path
