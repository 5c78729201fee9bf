"""Start-up time, and how time and memory grow."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import fedproof as fp
from fedproof.reporting.words import setting

from .measure import calls, header, in_turn, our_rounds, row, times

_PEAK = """
import json, sys, fedproof
fedproof.run(json.loads(sys.argv[1]))
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


def startup() -> None:
    """seconds from start to finish, with kernels cached"""
    header("Command", "Seconds", "Target")
    with tempfile.TemporaryDirectory() as folder:
        spec = fp.init(folder)
        for shown, target, arguments in [
            ("--help", 0.3, lambda: ["--help"]),
            ("run", 4, lambda: ["run", spec, "--out", tempfile.mkdtemp(dir=folder)]),
        ]:
            command = calls(_command, lambda arguments=arguments: (arguments(),))
            row(f"`fedproof {shown}`", in_turn({"ours": command})["ours"] / 1000, target)
        row("`fedproof audit`, the demo", calls(_command, lambda: (["audit", "--out", f"{folder}/demo"],))() / 1000, 60)


def many_clients() -> None:
    """milliseconds a round with 100 clients sampled, 32 examples of 64 features each (target: at most 1.5x)"""
    header("Work", "1,000 clients", "100,000 clients", "Growth")
    random = np.random.default_rng(0)
    x, y = random.standard_normal((3_201_100, 64), np.float32), random.integers(10, size=3_201_100)
    sets = {n: {"name": (x[: 32 * n + 1100], y[: 32 * n + 1100]), "test": (x[:100], y[:100])} for n in (1000, 100_000)}
    sets = {n: fp.data.Data.resolve(data) for n, data in sets.items()}
    for work, spec in {
        "mean": {},
        "trimmed mean + ALIE": {"rule": "trimmed-mean", "attacks": "alie"},
        "label flip": {"attacks": "label-flip"},
    }.items():
        timers = {
            f"{n}": our_rounds(data=data, partition={"clients": n}, topology={"per_round": 100}, **spec)
            for n, data in sets.items()
        }
        few, many = in_turn(timers).values()
        row(work, few, many, f"{many / few:.2f}x")


def gossip() -> None:
    """milliseconds a round on 60 peers beside a star with the same training (target: 1.3x), and peak MB by peers"""
    header("Training", "Star", "Gossip", "Ratio")
    for name, spec in {
        "mlp, one epoch of Adam": {"training": {"optimizer": "adam", "batch": 128, "epochs": 1}},
        "mlp, 5 steps": {"training": {"steps": 5}},
        "mlp, 1 step": {},
        "cnn, 1 step": {"model": "cnn"},
    }.items():
        timers = {
            t: our_rounds(data="mnist", partition={"clients": 60}, topology=t, **spec) for t in ("star", "gossip")
        }
        star, peers = in_turn(timers).values()
        row(name, star, peers, f"{peers / star:.2f}x")
    print()
    header("Peers", "Peak MB")
    for peers in (100, 1000, 2000):
        row(peers, _peak({"data": "mnist", "rounds": 2, "topology": "gossip", "partition": {"clients": peers}}))


def memory() -> None:
    """peak resident MB of a whole process on MNIST with `cnn`, and its growth over the update matrix's (target: 2x)"""
    header("Rule and attack", "100 clients", "1,000 clients", "Growth")
    matrix_growth = 900 * 139_960 * 4 / 1e6
    for rule, attacks in [
        ("mean", "none"),
        ("krum", "fang-krum"),
        ("median", "fang-trim"),
        (["clip", "mean"], "noise"),
        ("trimmed-mean", {"name": "alie", "z": "search"}),
        (["clip", "median"], {"name": "alie", "z": "search"}),
    ]:
        spec = {"data": "mnist", "model": "cnn", "rounds": 3, "rule": rule, "attacks": attacks, "device": "cpu"}
        few, many = (_peak(spec | {"partition": {"clients": clients}}) for clients in (100, 1000))
        row(f"{setting(rule)}, {setting(attacks)}", few, many, times((many - few) / matrix_growth))


def _command(arguments: list) -> None:
    subprocess.run([Path(sys.executable).with_name("fedproof"), *arguments], check=True, capture_output=True)


def _peak(spec: dict) -> float:
    done = subprocess.run([sys.executable, "-c", _PEAK, json.dumps(spec)], check=True, capture_output=True, text=True)
    return int(done.stdout) * 1024 / 1e6
