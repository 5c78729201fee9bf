"""Zizzo, Rawat, Sinn and Buesser (2020)."""

from collections.abc import Iterator

from ..figures import ALIKE, Cell, Claim, Lab, name_in

_POSTER = "0.1 to 0.8 after 200"
_CLEARLY = 0.1


def claims(lab: Lab) -> Iterator[Claim]:
    ratio = lab.sheet("ratio", "Robust accuracy on FEMNIST, by the share of adversarial examples", _ratios(lab))
    yield Claim("Regular adversarial training does not converge", [ratio[0.8, "constant epsilon"].at_most(_CLEARLY)])
    yield Claim("The schedule of ratios rescues it", [ratio[_POSTER, "constant epsilon"].is_half_the_published()])
    yield Claim(
        "The result is sensitive to the final ratio",
        [(ratio[_POSTER, "rising epsilon"] - ratio["0.1 to 0.5 after 200", "rising epsilon"]).at_least(ALIKE)],
    )

    robust = lab.sheet("byzantine", "Robust accuracy on MNIST, and what plain PGD makes of it", _byzantine(lab))
    yield Claim(
        "ALIE costs the trimmed mean much of its robustness",
        [(robust["meamed", "none"] - robust["meamed", "alie"]).at_least(_CLEARLY)],
    )
    yield Claim(
        "Under gradient masking, Krum's model looks robust and is not",
        [
            robust["krum, plain PGD", "gradient-masking"].at_least(0.5),
            robust["krum", "gradient-masking"].at_most(_CLEARLY),
        ],
    )
    yield Claim(
        "Bulyan keeps its robustness",
        [
            (robust["bulyan", "none"] - robust["bulyan", attack]).at_most(ALIKE)
            for attack in ("alie", "gradient-masking")
        ],
    )


def _ratios(lab: Lab) -> Iterator[Cell]:
    for run, outcome in lab.runs("ratio"):
        ratio, epsilon = (run.labels[f"training.adversarial.{key}"] for key in ("ratio", "epsilon"))
        row = "{start} to {end} after {after}".format(**ratio) if isinstance(ratio, dict) else ratio
        column = f"{'rising' if isinstance(epsilon, dict) else 'constant'} epsilon"
        yield row, column, outcome.robust_accuracy.worst if outcome.robust_accuracy else None


def _byzantine(lab: Lab) -> Iterator[Cell]:
    for run, outcome in lab.runs("byzantine"):
        if found := outcome.robust_accuracy:
            attack = name_in(run.labels["attacks"])
            yield from [(outcome.rule, attack, found.worst), (f"{outcome.rule}, plain PGD", attack, found.pgd)]
