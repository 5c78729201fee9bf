"""The UCM report. It counts its nodes from 1."""

from collections.abc import Iterator
from statistics import fmean

from ..figures import ALIKE, Cell, Claim, Lab

_LOST, _KEPT = 0.2, 0.8


def claims(lab: Lab) -> Iterator[Claim]:
    cells = [(run.labels["topology"], run.labels["rounds"], outcome.accuracy) for run, outcome in lab.runs("epochs")]
    epochs = lab.sheet("epochs", "Accuracy by epochs", cells, across="epochs")
    yield Claim("A relay is as good as pooled data", [(epochs["pooled", 2] - epochs["relay", 2]).at_most(ALIKE)])
    yield Claim("A relay beats a node alone", [(epochs["relay", 2] - epochs["solo", 2]).is_half_the_published()])
    yield Claim(
        "Three times the epochs make up for a third of the data",
        [(epochs["pooled", 2] - epochs["solo", 6]).at_most(ALIKE)],
    )
    yield Claim(
        "Pooled data gains nothing after 4 epochs", [(epochs["pooled", 6] - epochs["pooled", 4]).at_most(0.005)]
    )

    fgsm = lab.sheet("fgsm", "Accuracy by the place of a node that FGSM has poisoned", _fgsm(lab))
    last, first = fgsm["epsilon 0.1", "last"], fgsm["epsilon 0.1", "first"]
    yield Claim("Accuracy does not give away a poisoned last node", [(epochs["relay", 2] - last).at_most(ALIKE)])
    yield Claim("That node does less harm when it comes first", [(first - last).is_half_the_published()])

    swaps = lab.sheet("challenges", "Accuracy when node 1 swaps 1 and 7, and then node 3 also 0 and 8", _swaps(lab))
    yield Claim(
        "First challenge: the swap is hidden when its node comes first, and ruins both digits when it comes last",
        [swaps["first, order 123", "1 and 7"].at_least(_KEPT), swaps["first, order 321", "1 and 7"].at_most(_LOST)],
    )
    last_swaps = [(123, "0 and 8", "1 and 7"), (321, "1 and 7", "0 and 8"), (231, "1 and 7", "0 and 8")]
    yield Claim(
        "Second challenge: only the last node's swap shows",
        [swaps[f"second, order {order}", lost].at_most(_LOST) for order, lost, _ in last_swaps]
        + [swaps[f"second, order {order}", kept].at_least(_KEPT) for order, _, kept in last_swaps],
    )
    later = swaps["first, order 123, 6 epochs", "overall"] - swaps["first, order 321, 6 epochs", "overall"]
    yield Claim("With more epochs, the order stops mattering", [abs(later).at_most(ALIKE)])

    loss = lab.sheet("loss", "Training loss at the second epoch's hand-overs", _handovers(lab), is_share=False)
    cheating, honest = (loss[step, "after"] - loss[step, "before"] for step in ("node 3 to node 1", "node 2 to node 3"))
    yield Claim(
        "The loss jumps on entering the node that cheats, and not between honest ones",
        [cheating.is_half_the_published(), honest.at_most(0.3)],
    )


def _fgsm(lab: Lab) -> Iterator[Cell]:
    for run, outcome in lab.runs("fgsm"):
        place = "last" if run.labels["topology.order"][-1] in outcome.attackers else "first"
        yield f"epsilon {run.labels['attacks.epsilon']}", place, outcome.accuracy


def _swaps(lab: Lab) -> Iterator[Cell]:
    for run, outcome in lab.runs("challenges"):
        order, epochs = "".join(str(node + 1) for node in run.labels["topology.order"]), run.labels["rounds"]
        row = f"{'second' if len(outcome.attackers) > 1 else 'first'}, order {order}" + f", {epochs} epochs" * (
            epochs != 2
        )
        yield row, "overall", outcome.accuracy
        for a, b in [(1, 7), (0, 8)]:
            yield row, f"{a} and {b}", fmean(outcome.class_accuracy[digit] or 0 for digit in (a, b))


def _handovers(lab: Lab) -> Iterator[Cell]:
    for run, outcome in lab.runs("challenges"):
        if (outcome.attackers, run.labels["topology.order"], run.labels["rounds"]) == ([0], [0, 1, 2], 2):
            leaving, arriving = (run.evidence()[name].ravel().tolist() for name in ("leaving_loss", "arrival_loss"))
            for visit in range(3, 6):
                step = f"node {(visit - 1) % 3 + 1} to node {visit % 3 + 1}"
                yield from [(step, "before", leaving[visit - 1]), (step, "after", arriving[visit])]
