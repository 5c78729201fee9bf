"""`python -m benchmarks.leaderboard [PART ...]` prints the tables of docs/leaderboard.md.

Finished runs are kept in results/leaderboard.jsonl, so it can be stopped, and parts can run side by side. Delete that
file after changing a rule or an attack.
"""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import fmean

import fedproof as fp

from .measure import header, row

LOG = Path("results/leaderboard.jsonl")
RULES = [
    "mean", "clip+mean", "median", "trimmed-mean", "meamed", "krum", "multi-krum", "bulyan", "geometric-median",
    "centered-clipping", "caf", "dnc", "mda", "signguard", "foolsgold", "flame", "rlr", "fltrust",
    "arc+nnm+trimmed-mean", "robust",
]  # fmt: skip
FEW = ["tailored", "ipm", "fang-trim", "fang-krum", "mpaf", "label-flip"]
SEARCHED = {"alie, searched": {"name": "alie", "z": "search"}, "ipm, searched": {"name": "ipm", "epsilon": "search"}}
MANY = [*FEW, "noise", "sign-flip", "min-max", "min-sum", "mimic", "poisonedfl", *SEARCHED]
ALL = [*MANY, "alie", "gaussian", "non-finite", "free-rider", "fltrust-adaptive", "label-swap", "fgsm", "back-gradient"]


def devices(data: str, bias: float, lr: float) -> dict:
    partition = {"name": "label-groups", "clients": 100, "bias": bias}
    training = {"lr": lr, "optimizer": "ema", "momentum": 0.9}
    return {"data": data, "model": "mlp", "rounds": 100, "partition": partition, "training": training}


def sites(clients: int) -> dict:
    partition = {"name": "dirichlet", "clients": clients, "alpha": 1.0, "sizes": 30}
    return {"data": "mnist", "model": "mlp", "rounds": 10, "partition": partition, "training": {"lr": 0.1, "epochs": 1}}


SETTINGS = {
    "MNIST, bias 0.5": devices("mnist", 0.5, 0.5),
    "MNIST, IID": devices("mnist", 0.1, 0.5),
    "Fashion, bias 0.5": devices("fashion-mnist", 0.5, 0.2),
    "Fashion, IID": devices("fashion-mnist", 0.1, 0.2),
}
OTHERS = {
    "Digits, bias 0.5": devices("digits", 0.5, 0.5) | {"partition": {"name": "label-groups", "clients": 50}},
    "MNIST, 4 sites": sites(4),
    "MNIST, 10 sites": sites(10),
}


def accuracy(setting: str, rule: str, attack: str | None, seed: int = 0) -> float:
    name = [setting, rule, attack, seed]
    for line in LOG.read_text().splitlines() if LOG.exists() else ():
        if (entry := json.loads(line))[:-1] == name:
            return entry[-1]
    spec = (SETTINGS | OTHERS)[setting] | {"seed": seed, "rule": rule.split("+"), "evaluation": {"every": 1000}}
    found = 100 * fp.run(spec | {"attacks": SEARCHED.get(attack, attack or "none")}).accuracy
    LOG.parent.mkdir(exist_ok=True)
    with LOG.open("a") as log:
        print(json.dumps([*name, found]), file=log)
    return found


def worst(setting: str, rule: str, attacks: list[str], seeds: tuple[int, ...] = (0,)) -> tuple[float, str]:
    return min((fmean(accuracy(setting, rule, attack, seed) for seed in seeds), attack) for attack in attacks)


def screened(setting: str, rule: str) -> tuple[float, str]:
    return worst(setting, rule, MANY if setting == "MNIST, bias 0.5" else FEW)


def ranking() -> list[str]:
    return sorted(RULES, key=lambda rule: -fmean(screened(setting, rule)[0] for setting in SETTINGS))


def screen() -> None:
    header("Rule", *SETTINGS)
    for rule in ranking():
        row(rule, *(f"{screened(s, rule)[0]:.1f} ({accuracy(s, rule, None):.1f})" for s in SETTINGS))


def tailored() -> None:
    header("Rule", "Tailored", "Worst fixed", "Which", "Worst searched ALIE or IPM")
    lowest = partial(worst, "MNIST, bias 0.5")
    for rule in RULES:
        fixed = [attack for attack in MANY if attack not in ("tailored", *SEARCHED)]
        row(rule, lowest(rule, ["tailored"])[0], *lowest(rule, fixed), lowest(rule, list(SEARCHED))[0])


def confirm() -> None:
    header("Rule", *SETTINGS)
    for rule in ranking()[:5]:
        row(rule, *(worst(s, rule, ["tailored", screened(s, rule)[1]], (0, 1, 2))[0] for s in SETTINGS))


def robust() -> None:
    header("Setting", "FedAvg, no attack", "robust, no attack", "robust, worst", "Which")
    for setting in [*list(SETTINGS)[:2], *OTHERS]:
        clean = (accuracy(setting, rule, None, 7) for rule in ("mean", "robust"))
        applicable = [attack for attack in ALL if attack != "alie" or "sites" not in setting]  # its z is 0 there
        row(setting, *clean, *worst(setting, "robust", applicable, (7,)))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["screen", "tailored", "confirm", "robust"]:
        {"screen": screen, "tailored": tailored, "confirm": confirm, "robust": robust}[part]()
