"""Line charts, as SVG or PDF."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a", "#222222"]
_PERCENTAGES = "test accuracy", "test error", "share of test inputs", "certified accuracy", "accuracy on trusted data"
ACCURACY, ERROR, SHARE, CERTIFIED, TRUSTED = _PERCENTAGES
_DASHES = ["solid", "dashed", "dotted"]
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#c8cdd3",
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#eceff2",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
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
    size: tuple[float, float]
    draw: Callable[[Any], None]  # on a matplotlib figure

    @property
    def source(self) -> str:
        """As the data URL of an SVG image."""
        buffer = io.BytesIO()
        with self.drawn() as figure:
            figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return data_url(buffer.getvalue(), "image/svg+xml")

    @contextmanager
    def drawn(self) -> Iterator[Any]:
        import matplotlib
        from matplotlib.figure import Figure

        with matplotlib.rc_context(_STYLE):
            self.draw(figure := Figure(figsize=self.size))
            yield figure


@dataclass(frozen=True)
class Charts:
    """Charts with one legend: for each name, its colour and dashes."""

    charts: list[Chart]
    legend: dict[str, tuple[str, str]]


def charts(panels: dict[str, dict[str, Line]], x_label: str, marked: bool = False, y_label: str = ACCURACY) -> Charts:
    """A chart for each panel. A name has the same look in all of them."""
    names = dict.fromkeys(name for lines in panels.values() for name in lines)
    legend = {
        name: (_COLOURS[i % len(_COLOURS)], _DASHES[i // len(_COLOURS) % len(_DASHES)]) for i, name in enumerate(names)
    }
    width = 3.6 if len(panels) > 1 else 6.0
    return Charts(
        [
            Chart(title, (width, 2.8), partial(_draw, lines, legend, (x_label, y_label), marked))
            for title, lines in panels.items()
        ],
        legend,
    )


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def as_pdf(plots: list[Charts]) -> bytes:
    """A page for each chart, with its title and legend beside it."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.lines import Line2D

    buffer = io.BytesIO()
    with rc_context(_STYLE), PdfPages(buffer, metadata={"CreationDate": None}) as pages:  # closing it embeds the fonts
        for plot, chart in [(each, chart) for each in plots for chart in each.charts]:
            with chart.drawn() as figure:
                figure.suptitle(chart.title, y=1.03, size=10)
                if len(plot.legend) > 1:
                    marks = [Line2D([], [], color=colour, ls=dashes) for colour, dashes in plot.legend.values()]
                    figure.legend(marks, list(plot.legend), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
                pages.savefig(figure, bbox_inches="tight")
    return buffer.getvalue()


def _draw(
    lines: dict[str, Line], legend: dict[str, tuple[str, str]], labels: tuple[str, str], marked: bool, figure: Any
) -> None:
    from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

    width = figure.get_figwidth()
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
