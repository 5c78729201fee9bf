"""Cao, Fang, Liu and Gong (2021)."""

from collections.abc import Iterator

from ..figures import ALIKE, Claim, Lab, name_in

_VICTIMS = {"mean": "fang-trim", "krum": "fang-krum", "trimmed-mean": "fang-trim", "median": "fang-trim"}


def claims(lab: Lab) -> Iterator[Claim]:
    cells = [(each.rule, name_in(run.labels["attacks"]), 1 - each.accuracy) for run, each in lab.runs("table")]
    error = lab.sheet("table", "Error on MNIST", cells, bad=True)
    clean = error["mean", "none"]
    yield Claim("With no attack, FLTrust is as good as FedAvg", [(error["fltrust", "none"] - clean).at_most(ALIKE)])
    yield Claim(
        "Under each attack it still is as good as FedAvg with none",
        [(error["fltrust", attack] - clean).at_most(ALIKE) for attack in ("label-flip", "fang-krum", "fang-trim")],
    )
    for rule, attack in _VICTIMS.items():
        yield Claim(
            f"Under {attack}, {rule} falls where FLTrust stands",
            [(error[rule, attack] - error["fltrust", attack]).is_half_the_published()],
        )

    cells = [
        (run.labels["attacks.method"], run.labels["attacks.clients"], 1 - outcome.accuracy)
        for run, outcome in lab.runs("adaptive")
    ]
    adaptive = lab.sheet(
        "adaptive", "FLTrust's error under the adaptive attack", cells, bad=True, across="attackers of 100"
    )
    for count in (20, 40):
        yield Claim(
            f"FLTrust withstands the authors' adaptive attack by {count}% of the clients",
            [(adaptive["search", count] - adaptive["search", 0]).at_most(ALIKE)],
        )
