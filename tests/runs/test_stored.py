"""Folders that released versions wrote must open whole."""

import json
from pathlib import Path

import numpy as np
import pytest

import fedproof as fp

FOLDERS = Path(__file__).with_name("format-1")


def holds(now, then):
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


@pytest.mark.parametrize("command", ["run", "audit", "sweep", "diagnose", "harmonize", "certify"])
def test_a_folder_of_format_1_gives_all_its_figures_and_a_report(command, tmp_path):
    assert holds(fp.load(FOLDERS / command).to_dict(), json.loads((FOLDERS / command / "metrics.json").read_text()))
    assert "<h1>" in fp.report(FOLDERS / command, tmp_path).read_text()
    assert getattr(fp, command)(FOLDERS / command / "spec.toml").spec["data"] == fp.load(FOLDERS / command).spec["data"]


def test_its_evidence_and_models_still_serve():
    verdicts = [
        [client.verdict for client in each.clients]
        for each in (fp.diagnose(FOLDERS / "run"), fp.load(FOLDERS / "diagnose"))
    ]
    assert verdicts[0] == verdicts[1]
    test = fp.data.BreastCancer().load().test
    right = np.array(fp.load(FOLDERS / "run").predict(test.x)) == np.array(["malignant", "benign"])[test.y]
    assert right.mean() == pytest.approx(fp.load(FOLDERS / "run").accuracy)
    assert len(fp.load(FOLDERS / "certify").predict(test.x)) == len(test)
