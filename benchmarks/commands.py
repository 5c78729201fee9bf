"""Every command and Python entry point, on a table of hospitals and on one that is ten times as large."""

import csv
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tomli_w
import torch

import fedproof as fp

from .measure import header, row, times

SIZES, ROWS_A_SITE, COLUMNS = (12, 120), 1000, 40


def hospitals(folder: Path, sites: int) -> Path:
    """A spec for one CSV file with measurements, a category and gaps. One site flips labels, and one is shifted."""
    random = np.random.default_rng(sites)
    x = random.normal(size=(sites * ROWS_A_SITE, COLUMNS))
    labels = (x[:, :8] @ random.normal(size=(8, 3)) + random.normal(size=(len(x), 3))).argmax(axis=1)
    cells = np.where(random.random(x.shape) < 0.02, "", (50 + 10 * x).round(2).astype(str))
    with (folder / "patients.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*(f"test {number}" for number in range(COLUMNS)), "ward", "site", "outcome"])
        writer.writerows(
            [*cells[i], "abcdefg"[i % 7], f"H{i % sites}", ("well", "ill", "worse")[y]] for i, y in enumerate(labels)
        )
    spec = {
        "data": {"name": "table", "path": "patients.csv", "label": "outcome", "client": "site"},
        "rounds": 100,
        "training": {"lr": 0.3},
        "shifts": {"name": "affine", "clients": ["H1"], "offset": 1.0},
        "attacks": {"name": "label-flip", "clients": ["H0"]},
        "audit": {"rules": ["median", "robust"], "attacks": ["label-flip", "tailored"], "attackers": 0.2, "seeds": 1},
        "sweep": {"training.lr": [0.1, 0.3, 1.0], "rule": ["mean", "median"]},
    }
    (folder / "spec.toml").write_text(tomli_w.dumps(spec))
    del spec["shifts"]
    (folder / "ensemble.toml").write_text(tomli_w.dumps(spec | {"certify": {"method": "groups", "k": 2}}))
    return folder


def entry_points(at: Path, sites: int) -> dict[str, tuple[list, Callable[[], object]]]:
    """The command's arguments, and the same in Python. Later ones read what earlier commands wrote."""
    spec, rows, run, ensemble = at / "spec.toml", at / "patients.csv", at / "run", at / "certify"
    x, module = torch.rand(100 * sites, COLUMNS), torch.nn.Linear(COLUMNS, 3)

    def study(name: str, source: Path = spec) -> tuple[list, Callable[[], object]]:
        return [name, source, "--out", at / name], lambda: getattr(fp, name)(source)

    return {
        **{name: study(name) for name in ("run", "sweep", "audit", "diagnose", "harmonize")},
        "certify": study("certify", at / "ensemble.toml"),
        "diagnose a folder": (["diagnose", run, "--out", at / "again"], lambda: fp.diagnose(run)),
        "report of an audit": (["report", at / "audit"], lambda: fp.report(at / "audit")),
        "predict": (["predict", run, rows], lambda: fp.load(run).predict(rows)),
        "predict, certified": (["predict", ensemble, rows], lambda: fp.load(ensemble).predict(rows)),
        "robustness": ([], lambda: fp.robustness(module, (x, module(x).argmax(dim=1)), 0.05, examples=len(x))),
        "list": (["list"], fp.list),
        "init": (["init", at / "new.toml"], lambda: fp.init(at / "other.toml")),
    }


def whole_commands() -> None:
    """seconds for 12 sites of 1,000 rows, and for 120. Python has all imported, and writes no folder"""
    found: dict[str, list[float | None]] = {}
    fp.run({"data": "digits", "rounds": 1}).to_html(Path(tempfile.mkdtemp(), "warm.html"))
    for sites in SIZES:
        folder = hospitals(Path(tempfile.mkdtemp()), sites)
        for name, (arguments, call) in entry_points(folder, sites).items():
            command = [Path(sys.executable).with_name("fedproof"), *arguments]
            shell = _seconds(subprocess.run, command, check=True, capture_output=True) if arguments else None
            (folder / "patients.csv").touch()  # so that it is read again
            found.setdefault(name, []).extend([shell, _seconds(call)])
        shutil.rmtree(folder)
    header("Work", "Command", "Ten times the input", "Python", "Ten times the input", "Growth in Python")
    for name, (shell, python, large_shell, large_python) in found.items():
        row(name, shell or "", large_shell or "", python, large_python, times(large_python / python))


def _seconds(work: Callable, *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return round(time.perf_counter() - start, 3)
