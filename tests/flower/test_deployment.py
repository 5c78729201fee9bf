"""The example: a real SuperLink and SuperNodes on loopback, with TLS and node authentication."""

import re
import runpy
from pathlib import Path

import psutil
import pytest

import fedproof as fp

EXAMPLE = Path(__file__).parents[2] / "examples" / "flower" / "launch.py"


def accuracy_in(log):
    return float(re.search(r"Test accuracy: (\S+)", log)[1])


def test_the_guarded_federation_learns_where_fedavg_fails(tmp_path):
    before = set(psutil.Process().children(recursive=True))
    with runpy.run_path(str(EXAMPLE))["federation"]() as running:
        assert accuracy_in(running.train(strategy="fedavg", rounds=1)) < 0.15
        log = running.train(kill_after=2, rounds=4, out=str(tmp_path))
        assert accuracy_in(log) > 0.85
        assert running.nodes["stranger"].poll() is not None, (running.home / "stranger.log").read_text()
        started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) >= 7 and not psutil.wait_procs(started, timeout=10)[1]
    stored = fp.load(tmp_path)
    nodes = {node.name: node for node in stored.nodes}
    assert len(nodes) == 7 and nodes["Davos"].dropped == 4 and 2 <= nodes["Fribourg"].replies < 4
    assert stored.state_dict["weight"].isfinite().all()
    verdicts = {client.id: client.verdict for client in fp.diagnose(tmp_path).clients}
    assert {name for name, verdict in verdicts.items() if verdict == "suspect"} == {"Basel", "Davos"}
    assert stored.trusted_accuracy[4] == pytest.approx(accuracy_in(log), abs=0.1)
