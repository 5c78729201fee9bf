"""Saving a run between rounds, so that it can go on with the same bits."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError

from fedproof.core.errors import InputError, describe
from fedproof.core.files import write_atomically
from fedproof.core.state import Stateful, Unsavable, from_bytes, to_bytes

_VARIABLE, _SECONDS = "FEDPROOF_CHECKPOINT_SECONDS", 30
_RAREST = 20  # times as long as saving took, by default


class Checkpoint:
    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        self._path, self._say, self._given = path, say, os.environ.get(_VARIABLE)
        try:
            self._interval = float(self._given or _SECONDS)
        except ValueError:
            raise InputError(f"should be a number of seconds, not {self._given!r}", _VARIABLE) from None
        self._last = time.monotonic()

    def resume(self, run: Stateful) -> None:
        try:
            state = from_bytes(self._path.read_bytes())
        except FileNotFoundError:
            return
        except (OSError, ValueError, SafetensorError) as error:
            return self._say(f"{self._path} is damaged ({describe(error)}), so its run starts again.")
        run.restore(state)
        self._say(f"Going on after round {state['done']:,}.")

    def offer(self, run: Stateful) -> None:
        """Save if it is time to."""
        if (start := time.monotonic()) - self._last < self._interval:
            return
        try:
            write_atomically(self._path, to_bytes(run.state()))
        except Unsavable as objection:
            self._say(f"A run can't be saved between rounds, since {objection}. If stopped, it starts again.")
            self._interval = float("inf")
        self._last = time.monotonic()
        self._interval = self._interval if self._given else max(self._interval, _RAREST * (self._last - start))
