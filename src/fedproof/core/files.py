"""Writing files so that a reader, or a crash, never sees half of one."""

import errno
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import CantWrite


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Make room, and the same command goes on" if error.errno == errno.ENOSPC else "Choose another place"
        raise CantWrite(f"can't write to {path}: {error.strerror or error}. {advice}") from error


def write_atomically(path: Path, content: bytes | str) -> None:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def remove_old_drafts(folder: Path) -> None:
    """Those that a killed process left. A young one may belong to a command that is still writing."""
    for draft in folder.glob(".*.part"):
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime < time.time() - 600:
                draft.unlink()
