"""What a study costs beside its training."""

import subprocess
import sys
import tempfile
import time

import psutil

import fedproof as fp

from .measure import header, row, times

LARGE = """
import resource, sys, fedproof as fp
spec = {"data": "mnist", "model": {"hidden": [3000, 2900]}, "partition": {"clients": 10}, "rounds": 3}
fp.run(spec | {"rule": sys.argv[1], "training": {"steps": 2}, "evaluation": {"every": 3}}, out=sys.argv[2])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def overhead() -> None:
    """a sweep of 1,000 cells of one round each, with its folder and report (target: under 50 ms a cell)"""
    spec = {"data": "digits", "rounds": 1, "sweep": {"training.lr": [n / 1000 for n in range(1, 1001)]}}
    header("Sweep", "ms a cell")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("Computed", "Reused"):
            start = time.perf_counter()
            fp.sweep(spec, out=folder)
            row(name, time.perf_counter() - start)


def large_model() -> None:
    """peak GB of a run with 10 clients of 11.1 million parameters, MNIST and a results folder included (target: 3)"""
    header("Rule", "GB")
    for rule in ("median", "krum"):
        with tempfile.TemporaryDirectory() as folder:
            row(rule, float(subprocess.check_output([sys.executable, "-c", LARGE, rule, folder])))


def cluster() -> None:
    """seconds for a sweep of 16 runs on Dask workers that each have one core (target: 1.7x)"""
    from distributed import Client, LocalCluster

    spec = {"data": "mnist", "rounds": 150, "rule": "median", "sweep": {"seed": range(16)}}
    seconds, options = [], {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    for count in (1, 2):
        with LocalCluster(n_workers=count, **options) as local, Client(local) as client:
            for core, pid in zip(
                psutil.Process().cpu_affinity(), client.run(lambda: psutil.Process().pid).values(), strict=False
            ):
                for thread in psutil.Process(pid).threads():
                    psutil.Process(thread.id).cpu_affinity([core])
            fp.sweep(spec | {"rounds": 1}, cluster=client)  # so that imports are not timed
            start = time.perf_counter()
            fp.sweep(spec, cluster=client)
            seconds.append(time.perf_counter() - start)
    header("One worker", "Two", "Speed-up")
    row(*seconds, times(seconds[0] / seconds[1]))
