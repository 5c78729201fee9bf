"""Cao, Jia and Gong (2021)."""

from collections.abc import Iterator

from ..figures import ALIKE, Cell, Claim, Lab

_MALICIOUS = range(0, 61, 10)


def claims(lab: Lab) -> Iterator[Claim]:
    certified = lab.sheet("certified", "Certified accuracy", _curves(lab), across="malicious clients")
    yield Claim(
        "88% accuracy is certified with 20 of 1,000 clients malicious", [certified["500 models", 20].at_least(0.88)]
    )
    yield Claim(
        "A moderate number of models is enough",
        [(certified["500 models", 20] - certified["250 models", 20]).at_most(ALIKE)],
    )

    cells: list[Cell] = [
        (row, column, accuracy)
        for part, column in [("ensemble", "no attack"), ("attacked", "20 attackers")]
        for result in lab.results(part)
        for row, accuracy in [("ensemble", result.accuracy), ("FedAvg", result.single_model_accuracy)]
    ]
    reached = lab.sheet("attacked", "Accuracy, with 100 models where clients attack", cells)
    yield Claim(
        "Under attack, the ensemble keeps at least its certified accuracy",
        [(reached["ensemble", "20 attackers"] - certified["100 models", 20]).at_least(0)],
    )
    yield Claim(
        "One FedAvg model does not", [(certified["100 models", 20] - reached["FedAvg", "20 attackers"]).at_least(ALIKE)]
    )


def _curves(lab: Lab) -> Iterator[Cell]:
    for result in lab.results("ensemble"):
        for curve in reversed(result.by_models):
            shares = curve.certified_accuracy
            yield from ((f"{curve.models} models", m, shares[min(m, len(shares) - 1)]) for m in _MALICIOUS)
