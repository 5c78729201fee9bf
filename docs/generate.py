"""`make docs` writes the catalogue from the classes, and the README's picture from the demo's report."""

import shutil
import tempfile
from itertools import groupby
from pathlib import Path

import fedproof as fp
from fedproof.reporting.words import setting

DOCS = Path(__file__).parent
OPENING = """# Catalogue

Everything that a [spec](spec.md) can hold, as `fedproof list NAME` shows it.
`make docs` writes this page from the classes.
"""


def catalogue() -> str:
    kinds = {kind: list(entries) for kind, entries in groupby(fp.list(), key=lambda entry: entry.kind)}
    lines = [OPENING, " · ".join(f"[{kind}](#{kind})" for kind in kinds)]
    for kind, entries in kinds.items():
        options = [option for entry in entries for option in entry.options]
        shared = [option for option in options if options.count(option) > max(2, len(entries) / 2)]
        lines += [f"\n## {kind.capitalize()}"]
        lines += ["\nMost of these take:", *_table(shared)] * bool(shared)
        for entry in entries:
            paragraphs = (" ".join(paragraph.split()) for paragraph in entry.description.split("\n\n"))
            lines += [f"\n### `{entry.name}`\n", _plain(" ".join(paragraphs))]
            lines += _table([option for option in entry.options if option not in shared])
    return "\n".join(lines) + "\n"


def _table(options: list) -> list[str]:
    rows = {}
    for option in options:
        default = "required" if option.required else "" if option.default in (None, {}, []) else _code(option.default)
        rows[option.key] = f"| `{option.key}` | {default} | {_plain(option.description)} |"
    return ["\n| Key | Default | Meaning |", "| --- | --- | --- |", *rows.values()] * bool(rows)


def _code(value: object) -> str:
    return f"`{str(value).lower() if isinstance(value, bool) else setting(value)}`"


def _plain(text: str) -> str:
    return text.replace("|", r"\|").replace("$", r"\$").replace("*", r"\*")


def picture() -> None:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        fp.audit().to_html(report := Path(folder, "report.html"))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1040, "height": 900})
        page.goto(report.as_uri())
        table = page.locator("table").first.bounding_box()
        down_to_the_table = {"x": 0, "y": 0, "width": 1040, "height": table["y"] + table["height"] + 4}
        page.screenshot(path=DOCS / "report.png", clip=down_to_the_table)


if __name__ == "__main__":
    (DOCS / "catalogue.md").write_text(catalogue())
    picture()
