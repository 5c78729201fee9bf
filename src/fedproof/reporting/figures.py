"""Line charts, as SVG."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a", "#222222"]
_ACCURACY, SHARE, CERTIFIED = _PERCENTAGES = "test accuracy", "share of test inputs", "certified accuracy"
_DASHES = ["solid", "dashed", "dotted"]
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#c8cdd3",
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#eceff2",
    "svg.fonttype": "none",
    "svg.hashsalt": "fedproof",  # so that the same figure gives the same file
    "text.parse_math": False,
}

MAX_LINES = len(_COLOURS) * len(_DASHES)


@dataclass(frozen=True)
class Line:
    x: Sequence[Any]  # numbers, or the names of categories
    y: Sequence[float]
    spread: Sequence[float] | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    source: str


@dataclass(frozen=True)
class Charts:
    """Charts with one legend: for each name, its colour and dashes."""

    charts: list[Chart]
    legend: dict[str, tuple[str, str]]


def charts(panels: dict[str, dict[str, Line]], x_label: str, marked: bool = False, y_label: str = _ACCURACY) -> Charts:
    """A chart for each panel. A name has the same look in all of them."""
    names = dict.fromkeys(name for lines in panels.values() for name in lines)
    legend = {
        name: (_COLOURS[i % len(_COLOURS)], _DASHES[i // len(_COLOURS) % len(_DASHES)]) for i, name in enumerate(names)
    }
    width = 3.6 if len(panels) > 1 else 6.0
    return Charts(
        [Chart(title, _draw(lines, legend, (x_label, y_label), marked, width)) for title, lines in panels.items()],
        legend,
    )


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@contextmanager
def canvas(width: float, height: float) -> Iterator[tuple[Any, Callable[[], str]]]:
    """A matplotlib figure in the report's style, and a function that gives it as a data URL."""
    import matplotlib
    from matplotlib.figure import Figure

    def source() -> str:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return data_url(buffer.getvalue(), "image/svg+xml")

    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height))
        yield figure, source


def _draw(
    lines: dict[str, Line], legend: dict[str, tuple[str, str]], labels: tuple[str, str], marked: bool, width: float
) -> str:
    from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

    with canvas(width, 2.8) as (figure, source):
        axes = figure.add_axes((0.65 / width, 0.17, 1 - 0.85 / width, 0.79))
        for name, line in lines.items():
            colour, dashes = legend[name]
            axes.errorbar(
                line.x,
                line.y,
                line.spread,
                color=colour,
                linestyle=dashes,
                linewidth=1.5,
                marker="o" if marked else "",
                markersize=4,
            )
        places = [x for line in lines.values() for x in line.x]
        if marked and places and not isinstance(places[0], str) and 0 < 30 * min(places) < max(places):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.minorticks_off()
        elif all(isinstance(x, int) for x in places):
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(xlabel=labels[0], ylabel=labels[1], ylim=(0, 1.01 if labels[1] in _PERCENTAGES else None))
        if labels[1] in _PERCENTAGES:
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        return source()
