"""Random federations with known attackers and known honest differences, to judge diagnosis on."""

from pathlib import Path

import numpy as np
import sklearn.datasets

import fedproof as fp

ATTACKS = [
    "none",
    "label-swap",
    "label-swap",
    "label-flip",
    "one-way flip",
    "sign-flip",
    "fang-krum",
    "fang-trim",
    "alie",
]
SHIFTS = ["none", "none", "gain and offset", "contrast"]
RECIPES = {  # with the rounds
    "one step": ({"lr": 0.2}, 100),
    "five steps": ({"lr": 0.1, "steps": 5}, 40),
    "one epoch": ({"lr": 0.05, "epochs": 1}, 20),
}


def draw(seed: int, folder: Path) -> tuple[dict, dict]:
    """A spec, and the truth about it. Every choice follows from the seed."""
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    data, attack, shift = pick(["digits", "mnist", "fashion-mnist", "table"]), pick(ATTACKS), pick(SHIFTS)
    recipe, partition = (
        pick(["one step", *RECIPES]),
        pick(["iid", "iid", "dirichlet(1)", "dirichlet(1)", "dirichlet(0.3)"]),
    )
    spec = {"seed": seed, "training": RECIPES[recipe][0], "rounds": RECIPES[recipe][1], "device": "cpu"}
    spec["model"] = pick(["mlp", "mlp", "linear"] + ["lenet"] * (data == "mnist" and recipe != "one epoch"))
    if data == "table":
        clients, classes, partition, deviation = 6, 2, "six sites", 1.0
        spec["data"] = {
            "name": "table",
            "path": _six_sites(random, folder / f"{seed}.csv"),
            "label": "y",
            "client": "site",
        }
    else:
        clients, classes = pick([3, 4, 6, 10, 20] + [50, 100] * (data != "digits")), 10
        alpha = {"name": "dirichlet", "alpha": float(partition[10:-1])} if partition != "iid" else {}
        spec |= {"data": data, "partition": {"clients": clients, **alpha}}
        deviation = float(fp.data.Data.resolve(data).load().train.x[:1000].std())

    order = random.permutation(clients).tolist()
    shift = "gain and offset" if shift == "contrast" and data == "table" else shift  # a table has no contrast
    attackers = (
        order[: max(1, round(pick([0.1, 0.2, 0.3]) * clients - 0.01) * (clients > 6))] if attack != "none" else []
    )
    room = (clients - 1) // 2 - len(attackers)  # most clients are honest and alike
    shifted = order[::-1][: min(room, max(1, clients // 10))] if shift != "none" else []
    pair = sorted(random.choice(classes, 2, replace=False).tolist())
    if attackers:
        spec["attacks"] = {"clients": attackers} | {
            "label-swap": {"name": "label-swap", "classes": pair},
            "one-way flip": {"name": "label-flip", "source": pair[0], "target": pair[1]},
            "alie": {"name": "alie", "z": 1.0},
        }.get(attack, {"name": attack})
    if shifted:
        affine = {"name": "affine", "gain": 1.5, "offset": 2 * deviation}
        spec["shifts"] = {"clients": shifted} | ({"name": "contrast", "factor": 0.5} if shift == "contrast" else affine)
    aimed_at = {"fang-krum": "krum" if clients >= 5 else "mean", "fang-trim": "trimmed-mean"}
    spec["rule"] = aimed_at.get(attack) or pick(["mean", "mean", "median"])
    truth = {"attack": attack, "attackers": attackers, "pair": pair, "shift": shift, "shifted": shifted}
    return spec, truth | {"data": data, "partition": partition, "recipe": recipe, "clients": clients}


def _six_sites(random: np.random.Generator, path: Path) -> Path:
    """Real rows, dealt to six sites whose sizes differ up to fivefold and whose prevalences differ too."""
    x, y = (sklearn.datasets.load_breast_cancer if random.random() < 0.5 else sklearn.datasets.load_digits)(
        return_X_y=True
    )
    y = y % 2
    sizes, prevalences = random.uniform(1, 5, 6), random.uniform(0.2, 0.8, 6)
    chances = sizes * np.stack([1 - prevalences, prevalences])
    sites = [random.choice(6, p=chances[label] / chances[label].sum()) for label in y]
    header = ",".join([*(f"x{column}" for column in range(x.shape[1])), "y", "site"])
    np.savetxt(path, np.column_stack([x, y, sites]), "%g", ",", header=header, comments="")
    return path
