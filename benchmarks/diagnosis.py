"""`python -m benchmarks.diagnosis [FIRST COUNT]` scores diagnosis on random federations.

Thresholds were set on seeds below 1,000. The default seeds played no part in that.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from fedproof.forensics.verdicts import judge
from fedproof.runs.experiment import Experiment
from fedproof.runs.setup import set_up
from fedproof.runs.simulation import simulate

from .federations import draw
from .measure import header, on_all_cores, row

PARTITIONS = ["iid", "dirichlet(1)", "six sites", "dirichlet(0.3)"]


def witnessed(seed: int) -> tuple[dict, dict, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        spec, truth = draw(seed, Path(folder))
        finished = simulate(set_up(Experiment(**spec, evaluation={"every": 10**6})), keep="evidence")
    return truth, finished.evidence, finished.outcome.classes


def checks(truth: dict, evidence: dict, classes: list[str]):
    """For each client, what is asked of its verdict and whether that holds."""
    for client in judge(evidence, range(truth["clients"]), classes):
        suspect, attack = client.verdict == "suspect", truth["attack"]
        if client.id in truth["attackers"]:
            named = attack != "label-swap" or client.classes[:2] == [classes[label] for label in truth["pair"]]
            yield f"1 {attack}: suspect{', with the right pair' * (attack == 'label-swap')}", suspect and named
            yield from _baselines("attackers", client)
        elif client.id in truth["shifted"]:
            yield f"3 {truth['shift']}: different", client.verdict == "different"
            yield f"3 {truth['shift']}: suspect", suspect
            yield from _baselines("shifted clients", client)
        else:
            yield from (
                (f"2 honest: {verdict}", client.verdict == verdict) for verdict in ("suspect", "different", "unknown")
            )
            yield from _baselines("honest clients", client)


def _baselines(group: str, client):
    yield f"4 AUROR: {group} removed", bool(client.auror)
    if client.fldetector is not None:
        yield f"5 FLDetector: {group} removed", client.fldetector


def report(federations) -> None:
    tally = defaultdict(lambda: defaultdict(list))
    for truth, *rest in federations:
        for check, holds in checks(truth, *rest):
            tally[check][truth["partition"]].append(holds)
    header("Clients: verdict", *PARTITIONS[:3], "These three", PARTITIONS[3])
    for check in sorted(tally):
        columns = [tally[check][partition] for partition in PARTITIONS]
        columns.insert(3, [holds for column in columns[:3] for holds in column])
        row(check[2:], *(f"{sum(column) / len(column):.1%} of {len(column):,}" if column else "" for column in columns))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:] or (30_000, 300))
    report(on_all_cores(witnessed, range(first, first + count)))
