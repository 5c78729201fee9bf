"""The manual's snippets, as a reader would run them."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest

import fedproof as fp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SNIPPETS = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(re.findall(r"```(python|toml)\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize(("language", "code"), SNIPPETS)
def test_a_snippet_runs(language, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if language == "python":
        exec(code, {"__name__": "snippet"})
    else:
        spec = tomllib.loads(code)
        assert getattr(fp, next((study for study in ("audit", "sweep") if study in spec), "run"))(spec).runs


def test_the_catalogue_is_current():
    expected = runpy.run_path(ROOT / "docs" / "generate.py")["catalogue"]()
    assert (ROOT / "docs" / "catalogue.md").read_text() == expected, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
