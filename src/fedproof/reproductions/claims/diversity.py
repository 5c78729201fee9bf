"""Deb (2021)."""

from collections.abc import Iterator

from ..figures import ALIKE, Cell, Claim, Lab

_SHIFTED = 3


def claims(lab: Lab) -> Iterator[Claim]:
    accuracy = lab.sheet("hospitals", "Accuracy on Breast Cancer", _hospitals(lab))
    yield Claim(
        "One hospital's shift lowers the accuracy of the shared model",
        [(accuracy["all", "alike"] - accuracy["all", "shifted"]).at_least(ALIKE)],
    )
    yield Claim(
        "That hospital suffers most",
        [(accuracy["the other three", "shifted"] - accuracy["the fourth", "shifted"]).at_least(ALIKE)],
    )
    yield Claim(
        "Batch correction and a second pass give it back what it lost",
        [(accuracy["the fourth", "alike"] - accuracy["the fourth", "corrected"]).at_most(ALIKE)],
    )
    yield Claim(
        "That serves it better than a Byzantine-robust rule does",
        [(accuracy["the fourth", "corrected"] - accuracy["the fourth", "under the median"]).at_least(ALIKE)],
    )

    cells = [
        (_row(party.id), part, float(party.divergent))
        for part in ("alike", "shifted")
        for result in lab.results(part)
        for party in result.clients
    ]
    flagged = lab.sheet("divergent", "How often a hospital is found to diverge", cells)
    yield Claim(
        "Shared statistics single out the hospital that diverges",
        [flagged["the fourth", "shifted"].at_least(0.9), flagged["the other three", "shifted"].at_most(0.1)],
    )

    title = "Accuracy at four real hospitals, where a correction is kept only if it helps on validation data"
    lab.sheet("heart-disease", title, _real_hospitals(lab))  # the report makes no claim about real ones


def _hospitals(lab: Lab) -> Iterator[Cell]:
    for part in ("alike", "shifted"):
        for result in lab.results(part):
            yield from [("all", part, result.before), *((_row(each.id), part, each.before) for each in result.clients)]
    for result in lab.results("shifted"):
        yield "all", "corrected", result.after
        for party in result.clients:
            yield from [(_row(party.id), "corrected", party.after), (_row(party.id), "under the median", party.median)]


def _real_hospitals(lab: Lab) -> Iterator[Cell]:
    for result in lab.results("heart-disease"):
        for name, each in [("all", result), *((party.id, party) for party in result.clients)]:
            yield from [(name, "as given", each.before), (name, "corrected", each.after)]


def _row(hospital: int) -> str:
    return "the fourth" if hospital == _SHIFTED else "the other three"
