"""A grid of settings."""

import math
from typing import Any

from fedproof.core.summaries import SweepRow, SweepSummary

from ..figures import MAX_LINES, Charts, Line, charts
from ..tables import Figure, Table
from ..words import counted, percent, setting, title
from .base import MAX_COLUMNS, View
from .extras import ACCURACY, Extra, extras_in, masking


class SweepView(View):
    summary: SweepSummary

    def answer(self) -> list[str]:
        rows = [row for row in self.summary.rows if row.accuracy is not None]
        if not rows:
            return ["No setting applies with every seed."]
        accuracies = sorted(row.accuracy or 0 for row in rows)
        span = " to ".join(dict.fromkeys(map(percent, (accuracies[0], accuracies[-1]))))
        lines = [f"Test accuracy is {span} over {counted(len(rows), 'setting')}."]
        if robust := sorted(row.robust_accuracy.worst for row in rows if row.robust_accuracy):
            span = " to ".join(dict.fromkeys(map(percent, (robust[0], robust[-1]))))
            lines.insert(0, f"Robust accuracy is {span}, in the worst case found.")
        elif len(validated := [row for row in rows if row.validation_accuracy is not None]) > 1:
            best = max(validated, key=lambda row: row.validation_accuracy or 0)
            lines.append(
                f"Best on the validation set: {title(best.settings)}, with {percent(best.accuracy)} on the test set."
            )
        return lines + masking(
            [title(row.settings) for row in rows if row.robust_accuracy and row.robust_accuracy.masked]
        )

    def table(self) -> Table:
        def figures(row: SweepRow) -> list[str | Figure]:
            accuracy = Figure(
                row.accuracy, None, row.status == "diverged", row.settings, row.reason, failed=row.status == "failed"
            )
            spread = "" if row.spread is None else f"{100 * row.spread:.1f}"
            return [accuracy, spread, *(self._figure(row, extra) for extra in self._extras), str(row.seeds)]

        rows = [[*self._settings(row), *figures(row)] for row in self.summary.rows]
        note = "The spread is the standard deviation over seeds."
        return Table(
            "Test accuracy (%)",
            [*self._keys, "accuracy", "spread", *(extra.column for extra in self._extras), "seeds"],
            rows,
            note,
        )

    def page_tables(self) -> list[Table]:
        tables = [self.table(), *self._heat_map()]
        for caption, values in [
            ("By class", [row.class_accuracy for row in self.summary.rows]),
            ("By client, on its own test examples", [row.client_accuracy for row in self.summary.rows]),
        ]:
            if 0 < len(names := list(dict.fromkeys(name for row in values for name in row))) <= MAX_COLUMNS:
                figures = [[Figure(row.get(name)) for name in names] for row in values]
                rows = [[*self._settings(row), *own] for row, own in zip(self.summary.rows, figures, strict=True)]
                tables.append(Table(caption, [*self._keys, *names], rows))
        return tables

    def rows(self) -> list[dict[str, Any]]:
        return [
            row.settings
            | row.model_dump(exclude={"settings", "class_accuracy", "client_accuracy"})
            | {f"accuracy[{name}]": value for name, value in row.class_accuracy.items()}
            | {f"client_accuracy[{name}]": value for name, value in row.client_accuracy.items()}
            for row in self.summary.rows
        ]

    def plots(self) -> list[Charts]:
        return [plot for axis in self.summary.axes if (plot := self._along(axis))] + super().plots()

    @property
    def _keys(self) -> list[str]:
        return [key for axis in self.summary.axes for key in axis]

    @property
    def _extras(self) -> list[Extra]:
        return extras_in(self.summary.rows)

    def _figure(self, row: SweepRow, extra: Extra) -> Figure:
        return Figure(extra.of(row), labels=row.settings, reason=row.reason, bad=extra.bad)

    def _heat_map(self) -> list[Table]:
        """The second axis across and the others down, showing what the attack is after."""
        if len(self.summary.axes) < 2:
            return []
        across, metric = self.summary.axes[1], [*self._extras, ACCURACY][0]
        down = [key for axis in (*self.summary.axes[2:], self.summary.axes[0]) for key in axis]
        grid: dict[tuple[str, ...], dict[str, Figure]] = {}
        for row in self.summary.rows:
            place, column = tuple(setting(row.settings.get(key)) for key in down), setting(row.settings.get(across[0]))
            grid.setdefault(place, {})[column] = self._figure(row, metric)
        columns = list(next(iter(grid.values())))
        if len(columns) > MAX_COLUMNS or len(grid) * len(columns) < len(self.summary.rows):
            return []
        firsts = list(dict.fromkeys(place[0] for place in grid))
        rows: list[list[str | Figure]] = [
            [*place, *grid[place].values()] for place in sorted(grid, key=lambda place: firsts.index(place[0]))
        ]
        return [Table(f"{metric.title} (%), by {across[0]} across", [*down, *columns], rows)]

    def _settings(self, row: SweepRow) -> list[str | Figure]:
        return [setting(row.settings.get(key)) for key in self._keys]

    def _along(self, axis: list[str]) -> Charts | None:
        """Accuracy along one axis: a line for each setting of the next axis, a panel for each of the rest."""
        others = [other for other in self.summary.axes if other != axis]
        numeric = all(isinstance(row.settings.get(axis[0]), int | float) for row in self.summary.rows)
        grouped: dict[str, dict[str, list[tuple[object, float, float]]]] = {}
        for row in self.summary.rows:
            if row.accuracy is not None:
                line, panel = (
                    title({k: row.settings.get(k) for keys in part for k in keys}) for part in (others[:1], others[1:])
                )
                x = row.settings[axis[0]] if numeric else ", ".join(setting(row.settings.get(key)) for key in axis)
                grouped.setdefault(panel, {}).setdefault(line, []).append((x, row.accuracy, row.spread or 0))
        if len(grouped) > 12 or max(map(len, grouped.values()), default=math.inf) > MAX_LINES:
            return None
        panels = {
            panel: {
                name: Line(*zip(*(sorted(marks) if numeric else marks), strict=True)) for name, marks in lines.items()
            }
            for panel, lines in grouped.items()
        }
        return charts(panels, axis[0] if numeric else ", ".join(axis), marked=True)
