"""A study's tables for a paper, and how their figures came about. They need the package booktabs."""

from fedproof.core.summaries import Study

from .tables import Figure, Table
from .views import view_of

_ESCAPES = str.maketrans(
    {mark: rf"\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after a line break these would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
)


def tables_tex(study: Study) -> str:
    view = view_of(study)
    method = _entry(" ".join(view.method()))
    closing = f"\\paragraph{{Method.}} {method}\n" if method else ""
    return "\n".join([*map(_table, view.page_tables() or [view.table()]), closing])


def _table(table: Table) -> str:
    kinds = ["r" if isinstance(entry, Figure) else "l" for entry in table.rows[0]]
    kinds[-1] = "p{6cm}" if table.prose else kinds[-1]
    head, *body = (" & ".join(map(_entry, row)) + r" \\" for row in [table.columns, *table.rows])
    caption = " ".join(filter(None, [f"{table.title}.", table.note, table.footnote]))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_entry(caption)}}}",
        rf"\begin{{tabular}}{{{''.join(kinds)}}}",
    ]
    return "\n".join(
        [*lines, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    )


def _entry(entry: str | Figure) -> str:
    spread = f" ± {100 * entry.spread:.1f}" if isinstance(entry, Figure) and entry.spread is not None else ""
    return f"{entry}{spread}".translate(_ESCAPES)
