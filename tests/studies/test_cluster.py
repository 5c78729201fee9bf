"""A real Dask scheduler with two workers, on loopback. They start in a folder of their own."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tomli_w
import torch
from conftest import NOWHERE
from distributed import Client

import fedproof as fp
from fedproof.studies import cluster as dask_crew
from fedproof.studies import parcels


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home, dask = tmp_path_factory.mktemp("cluster"), str(Path(sys.executable).with_name("dask"))
    shared = [
        "--scheduler-file",
        "address.json",
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    commands = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]] * 2]
    options = {
        "cwd": home,
        "env": os.environ | {"OMP_NUM_THREADS": "1", "FEDPROOF_DATA": ""},
        "stderr": subprocess.DEVNULL,
    }
    processes = [subprocess.Popen([dask, *command, *shared], **options) for command in commands]
    try:
        with Client(scheduler_file=home / "address.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def outcomes(result):
    return [run.outcome for run in result.runs]


@pytest.fixture
def own(tmp_path, small):
    """A spec with a data file, and a rule that imports a helper."""
    train = fp.data.Digits().load().train
    np.savez(tmp_path / "digits.npz", x=train.x, y=train.y)
    (tmp_path / "helper.py").write_text("def middle(x):\n    return x.median(dim=0).values\n")
    rule = "def rule(updates, fail=0):\n    assert not fail, __file__\n    return middle(updates)\n"
    (tmp_path / "mine.py").write_text("from helper import middle\n" + rule)
    return small | {"data": {"name": "npz", "path": str(tmp_path / "digits.npz")}, "rule": f"{tmp_path}/mine.py:rule"}


def test_results_equal_the_local_ones_and_each_parcel_is_delivered_once(cluster, own, monkeypatch):
    client, deliveries, register = cluster[0], [], Client.register_plugin
    monkeypatch.setattr(Client, "register_plugin", lambda *given: deliveries.append(given) or register(*given))
    spec = own | {"sweep": {"seed": [0, 1, 2], "attacks": ["none", "fang-trim"]}}
    assert outcomes(fp.sweep(spec, cluster=client)) == outcomes(fp.sweep(spec))
    assert len(deliveries) == 2 and not any(client.run(lambda: len(parcels._opened)).values())


def test_every_study_runs_there(cluster, small):
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 10))
    spec = small | {
        "model": module,
        "rounds": 5,
        "certify": {"k": 5, "models": 6},
        "audit": {"rules": "krum", "attacks": "ipm"},
    }
    for study in (fp.run, fp.audit, fp.diagnose, fp.harmonize, fp.certify):
        assert study(spec, cluster=cluster[0].scheduler.address).to_dict() == study(spec).to_dict()


def test_a_failing_cell_stops_no_other_and_sets_the_exit_status(cluster, own, cli, tmp_path):
    spec = own | {"sweep": {"rule.fail": [0, 1], "seed": [0, 1]}}
    (tmp_path / "spec.toml").write_text(tomli_w.dumps(spec))
    for place in ([], ["--cluster", cluster[0].scheduler.address]):
        done = cli("sweep", "spec.toml", "--json", "--out", len(place), *place)
        fine, failed = json.loads(done.out)["rows"]
        assert (done.status, fine["seeds"], failed["status"]) == (1, 2, "failed")
        assert (str(tmp_path) in failed["reason"]) == (not place)  # a worker runs its own copy


def test_a_rule_that_fails_under_one_attack_is_not_recommended(small):
    def brittle(updates):
        assert updates.abs().max() < 3
        return updates.mean(dim=0)

    plan = {"rules": [brittle, "krum"], "attacks": ["noise", "gaussian"], "seeds": 1}
    result = fp.audit(small | {"audit": plan})
    assert result.recommended == "krum" and len(result.failures) == 1 and "1 run failed" in repr(result)


def test_killing_a_worker_loses_no_cell(cluster, small):
    (client, workers), spec = cluster, small | {"rounds": 300, "sweep": {"seed": range(12)}}

    def kill_once_busy():
        while not all(client.processing().values()):
            time.sleep(0.01)
        workers[0].kill()

    threading.Thread(target=kill_once_busy, daemon=True).start()
    assert outcomes(fp.sweep(spec, cluster=client)) == outcomes(fp.sweep(spec))
    assert workers[0].poll() is not None


def test_an_unreachable_scheduler_is_a_clear_error(small, monkeypatch):
    monkeypatch.setattr(dask_crew, "_PATIENCE", 0.3)
    with pytest.raises(fp.InputError, match="cluster: no Dask scheduler answers at"):
        fp.run(small, cluster=NOWHERE.replace("http", "tcp"))


def test_any_executor_serves_and_is_sent_the_data_only_when_it_asks(own):
    sizes, spec = [], own | {"seed": 5, "sweep": {"rounds": [1, 2, 3, 4]}}

    class Counting(ThreadPoolExecutor):
        def submit(self, work, order, sent):
            sizes.append(len(sent))
            return super().submit(work, order, sent)

    parcels.forget(list(parcels._opened))
    with Counting(1) as executor:
        assert outcomes(fp.sweep(spec, cluster=executor)) == outcomes(fp.sweep(spec))
    assert sum(sizes) == 2
