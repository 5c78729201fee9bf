"""Yar, Boboila, Nita-Rotaru and Oprea (2023)."""

from collections.abc import Iterator

from ..figures import ALIKE, Cell, Claim, Lab, name_in

_GRAPHS = "watts-strogatz", "erdos-renyi", "barabasi-albert"
_CENTRAL = "clip(norm=1.0)+mean", "clip(norm=0.25)+mean", "trimmed-mean"
_STOPPED = 0.1  # a backdoor's success


def claims(lab: Lab) -> Iterator[Claim]:
    cells = [
        (
            f"{name_in(run.labels['topology.graph'])}, {run.labels['attacks.view']:.0%} seen",
            run.labels["attacks.placement"],
            outcome.attack_success,
        )
        for run, outcome in lab.runs("placement")
    ]
    placed = lab.sheet("placement", "Backdoor success, by how attackers are placed", cells, bad=True)
    yield Claim(
        "On every graph, placing attackers by PageRank beats placing them at random",
        [
            (placed[f"{g}, 100% seen", "pagerank"] - placed[f"{g}, 100% seen", "random"]).at_least(ALIKE)
            for g in _GRAPHS
        ],
    )
    whole, fifth = (placed[f"watts-strogatz, {view} seen", "pagerank"] for view in ("100%", "20%"))
    yield Claim("Seeing a fifth of the graph does as well as seeing all of it", [(whole - fifth).at_most(ALIKE)])

    found = lab.sheet("defence", "Backdoor success, and error on clean inputs", _defences(lab), bad=True)
    clean, attacked, own = found["0 attackers, mean", "error"], "3 attackers, mean", "6 attackers, two-norm-clip"
    yield Claim("5% of the peers reach 42% success", [found[attacked, "success"].at_least(0.42)])
    yield Claim(
        "Accuracy on clean inputs falls by at most 2 points", [(found[attacked, "error"] - clean).at_most(0.02)]
    )
    yield Claim(
        "Failures amplify the attack",
        [(found[f"{attacked}, failing links", "success"] - found[attacked, "success"]).at_least(ALIKE)],
    )
    yield Claim(
        "Two-norm clipping stops the backdoor, and costs no accuracy",
        [found[own, "success"].at_most(_STOPPED), (found[own, "error"] - clean).at_most(ALIKE)],
    )
    yield Claim(
        "Defences from central servers let the backdoor through, or stop the learning",
        [(found[f"6 attackers, {rule}", "both"] - found[own, "both"]).at_least(_STOPPED) for rule in _CENTRAL],
    )


def _defences(lab: Lab) -> Iterator[Cell]:
    for run, outcome in lab.runs("defence"):
        row = f"{len(outcome.attackers)} attackers, {outcome.rule}"
        row += ", failing links" * bool(run.labels["topology.failures.links"])
        success, error = outcome.attack_success or 0, 1 - outcome.accuracy
        yield from [(row, "success", success), (row, "error", error), (row, "both", success + error)]
