"""Severi, Jagielski, Yar, Wang, Nita-Rotaru and Oprea (2022)."""

from collections.abc import Callable, Iterator
from statistics import fmean

from fedproof.core.records import Outcome

from ..figures import ALIKE, Cell, Claim, Lab

_TASKS, _ROUNDS = ("digits", "fashion", "dbpedia"), (5, 10, 15, 20, 50, 70)
_CLEARLY = 0.1  # accuracy on one class is too unsteady for less to count


def claims(lab: Lab) -> Iterator[Claim]:
    yield from _finding(lab)
    yield from _dropping(lab)
    yield from _poisoning(lab)
    yield from _upsampling(lab)


def _finding(lab: Lab) -> Iterator[Claim]:
    cells: list[Cell] = [
        (f"{task}, {run.labels['attacks'].get('sees', 'plain')}", number, outcome.identification.found[number - 1])
        for task in _TASKS
        for run, outcome in lab.runs(task)
        if outcome.identification and not run.labels["attacks"]["drop"]
        for number in _ROUNDS
        if number <= len(outcome.identification.found)
    ]
    found = lab.sheet("found", "Holders found, of 15", cells, is_share=False, across="round")
    yield Claim(
        "In plain traffic, nearly all holders are found: in 50 rounds on digits, and in 20 on DBpedia",
        [found["digits, plain", 50].at_least(13), found["dbpedia, plain", 20].at_least(13)],
    )
    yield Claim(
        "Encryption hides some of them",
        [
            (found[f"{task}, plain", 50] - found[f"{task}, encrypted", 50]).is_half_the_published()
            for task in _TASKS[::2]
        ],
    )
    yield Claim("On DBpedia, two thirds are still found in 50 rounds", [found["dbpedia, encrypted", 50].at_least(10)])


def _dropping(lab: Lab) -> Iterator[Claim]:
    target = lab.sheet("dropping", "Accuracy on the target class", _by_drops(lab, lambda each: each.target_accuracy))
    others = lab.sheet("others", "Accuracy on the other classes", _by_drops(lab, _on_other_classes))
    yield Claim(
        "Dropping 15 targeted clients ruins the class, where dropping 15 at random does not",
        [(target[task, "15 random"] - target[task, "15 targeted"]).is_half_the_published() for task in _TASKS],
    )
    yield Claim("On DBpedia, 5 targeted drops are catastrophic", [target["dbpedia", "5 targeted"].at_most(_CLEARLY)])
    yield Claim(
        "The other classes do not suffer",
        [(others[task, "none"] - others[task, "15 targeted"]).at_most(ALIKE) for task in _TASKS],
    )
    yield Claim(
        "Dropping also works on encrypted traffic",
        [(target[task, "none"] - target[task, "5 encrypted"]).is_half_the_published() for task in _TASKS[1:]],
    )
    cells = [
        (f"alpha {run.labels['attacks.alpha']:g}", run.labels["attacks.visible"], outcome.target_accuracy)
        for run, outcome in lab.runs("limited")
    ]
    limited = lab.sheet("limited", "Accuracy on the target digit, with 10 drops", cells, across="visible clients")
    yield Claim(
        "It even works with a view of 30 or 60 clients",
        [(target["digits", "none"] - limited["alpha 2", visible]).at_least(_CLEARLY) for visible in (30, 60)],
    )


def _poisoning(lab: Lab) -> Iterator[Claim]:
    cells = [
        (
            f"{run.labels['attacks.0.drop']} dropped{', clipping' * (outcome.rule != 'mean')}",
            f"{len(outcome.attackers)} poison",
            outcome.target_accuracy,
        )
        for run, outcome in lab.runs("poisoning")
    ]
    left = lab.sheet("poisoning", "Accuracy on the target digit", cells)
    yield Claim(
        "Poisoning amplifies dropping",
        [(left["3 dropped", "0 poison"] - left["3 dropped", "3 poison"]).at_least(_CLEARLY)],
    )
    yield Claim(
        "Clipping blunts the poison, but not the dropping",
        [
            (left["0 dropped, clipping", "3 poison"] - left["0 dropped", "3 poison"]).at_least(_CLEARLY),
            (left["0 dropped, clipping", "0 poison"] - left["7 dropped, clipping", "0 poison"]).at_least(_CLEARLY),
        ],
    )


def _upsampling(lab: Lab) -> Iterator[Claim]:
    cells: list[Cell] = []
    for run, outcome in lab.runs("upsampling"):
        selection = run.labels["selection"]
        row = selection if isinstance(selection, str) else f"upsampling from {selection.get('sees', 'updates')}"
        column = "dropping" + ", poison" * bool(outcome.attackers) + ", clipping" * (outcome.rule != "mean")
        cells.append((row, column, outcome.target_accuracy))
    left = lab.sheet("upsampling", "Accuracy on the target digit, with 10 drops", cells)
    for sees, column, claim in [
        ("updates", "dropping", "UpSampling counters dropping"),
        ("aggregates", "dropping", "It also does so under secure aggregation"),
        ("updates", "dropping, poison, clipping", "Beside clipping, it counters dropping with poisoning"),
    ]:
        yield Claim(claim, [(left[f"upsampling from {sees}", column] - left["uniform", column]).at_least(_CLEARLY)])


def _by_drops(lab: Lab, value: Callable[[Outcome], float | None]) -> Iterator[Cell]:
    for task in _TASKS:
        for run, outcome in lab.runs(task):
            attack = run.labels["attacks"]
            how = attack.get("sees", attack["name"].removesuffix("-drop"))
            if attack["drop"] or how == "targeted":
                yield task, f"{attack['drop']} {how}" if attack["drop"] else "none", value(outcome)


def _on_other_classes(outcome: Outcome) -> float:
    pairs = zip(outcome.classes, outcome.class_accuracy, strict=True)
    return fmean(accuracy or 0 for name, accuracy in pairs if name != outcome.target)
