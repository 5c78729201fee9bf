"""The manual's snippets, as a reader would run them."""

import re
import tomllib
from pathlib import Path

import pytest

import fedproof as fp

ROOT = Path(__file__).parents[1]
SNIPPETS = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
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
