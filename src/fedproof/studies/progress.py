"""The progress bar, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import rich.progress
from rich.console import Console

from fedproof.reporting.words import counted, duration


class Progress:
    def __init__(self, wanted: bool | None) -> None:
        """None shows it in a terminal or a notebook only."""
        console = Console(stderr=True, highlight=False)
        self._live, self._last_line = console.is_terminal or console.is_jupyter, 0.0
        console.quiet = not (self._live if wanted is None else wanted)
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            "elapsed,",
            rich.progress.TimeRemainingColumn(),
            "left",
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            speed_estimate_period=600,
        )
        self._task = self._bar.add_task("")

    def say(self, line: str) -> None:
        self._bar.console.print(line, markup=False)

    def warn(self, line: str) -> None:
        """It is shown even where progress is not."""
        Console(stderr=True, highlight=False, soft_wrap=True).print(line, markup=False)

    @property
    def is_shown(self) -> bool:
        return not self._bar.console.quiet

    def announce(self, runs: int, seconds: float | None) -> None:
        self.say(f"This takes up to {counted(runs, 'run')}{f', and roughly {duration(seconds)}' if seconds else ''}.")

    @contextmanager
    def showing(self, rounds: list[int], reused: int, noun: str = "run") -> Iterator[None]:
        """`rounds` has an entry for each run to compute."""
        console = self._bar.console
        if reused:
            console.print(f"Reusing {counted(reused, f'finished {noun}')}.")
        if rounds:
            console.print(f"Training {counted(len(rounds), noun)}, {counted(sum(rounds), 'round')} in all.")
        self._bar.reset(self._task, total=sum(rounds))
        self._last_line = 0.0
        with self._bar if self._live and rounds and not console.quiet else nullcontext():
            yield

    @contextmanager
    def run(self, rounds: int) -> Iterator[Callable[[], None]]:
        """Gives a function to call after each round. Rounds that were not reported count at the end."""
        left = rounds

        def after_round() -> None:
            nonlocal left
            left -= 1
            self._advance(1)

        yield after_round
        self._advance(left)

    def _advance(self, rounds: int) -> None:
        self._bar.advance(self._task, rounds)
        task = self._bar.tasks[0]
        if not self._live and (elapsed := task.elapsed or 0) > self._last_line + 15:  # a log can't show a bar
            self._last_line = elapsed
            seconds = elapsed * (100 / task.percentage - 1)
            self._bar.console.print(f"{task.percentage:.0f}% done, about {duration(seconds)} left.")
