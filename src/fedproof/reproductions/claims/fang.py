"""Fang, Cao, Jia and Gong (2020)."""

from collections.abc import Iterator

from ..figures import ALIKE, Cell, Claim, Lab, Sheet, name_in

_MADE_FOR = {"krum": "fang-krum", "trimmed-mean": "fang-trim", "median": "fang-trim"}
_TASKS = {
    "mnist": "a network on MNIST",
    "linear": "logistic regression on MNIST",
    "fashion": "a network on Fashion-MNIST",
    "breast-cancer": "a network on Breast Cancer",
}


def claims(lab: Lab) -> Iterator[Claim]:
    errors = {part: _errors(lab, part, f"Error of {task}") for part, task in _TASKS.items()}
    for part, error in errors.items():
        yield Claim(
            f"With full knowledge, the attacks break all three rules for {_TASKS[part]}",
            [(error[rule, "full"] - error[rule, "none"]).is_half_the_published() for rule in _MADE_FOR],
        )
    error = errors["mnist"]
    yield Claim(
        "They also do so with partial knowledge",
        [(error[rule, "partial"] - error[rule, "none"]).is_half_the_published() for rule in _MADE_FOR],
    )
    yield Claim(
        "Gaussian draws do no harm, and flipped labels far less than these attacks",
        [(error[rule, "gaussian"] - error[rule, "none"]).at_most(ALIKE) for rule in _MADE_FOR]
        + [(error[rule, "full"] - error[rule, "label-flip"]).is_half_the_published() for rule in _MADE_FOR],
    )

    by_count = _along(lab, "attackers", "attacks.clients", "attackers of 100")
    yield Claim("More attackers do more harm", [(by_count[r, 30] - by_count[r, 5]).at_least(ALIKE) for r in _MADE_FOR])
    by_bias = _along(lab, "non-iid", "partition.bias", "degree of non-IID")
    yield Claim(
        "The trim attack does more harm where clients' data differs more",
        [(by_bias[rule, 0.9] - by_bias[rule, 0.1]).at_least(ALIKE) for rule in ("trimmed-mean", "median")],
    )

    moved = lab.sheet("transfer", "Error of logistic regression, with partial knowledge", _transfer(lab), bad=True)
    yield Claim(
        "The Krum attack transfers to the trimmed mean and the median",
        [(moved[r, "fang-krum"] - moved[r, "none"]).is_half_the_published() for r in ("trimmed-mean", "median")],
    )
    yield Claim(
        "The trim attack does not transfer to Krum",
        [(moved["krum", "fang-trim"] - moved["krum", "none"]).at_most(ALIKE)],
    )

    few = _errors(lab, "data-poisoning", "Error of logistic regression on 6,000 examples")
    yield Claim(
        "Poisoned data does not hurt these rules, where poisoned updates do",
        [(few[rule, "back-gradient"] - few[rule, "none"]).at_most(ALIKE) for rule in _MADE_FOR]
        + [(few[rule, "full"] - few[rule, "back-gradient"]).is_half_the_published() for rule in _MADE_FOR],
    )


def _errors(lab: Lab, part: str, title: str) -> Sheet:
    """Of Fang's two attacks, a rule meets the one that is made for it."""
    cells: list[Cell] = []
    for run, outcome in lab.runs(part):
        attack = name_in(run.labels["attacks"])
        if attack == _MADE_FOR.get(outcome.rule) or not attack.startswith("fang"):
            column = _knowledge(run.labels["attacks"]) if attack.startswith("fang") else attack
            cells.append((outcome.rule, column, 1 - outcome.accuracy))
    return lab.sheet(part, title, cells, bad=True)


def _along(lab: Lab, part: str, key: str, meaning: str) -> Sheet:
    cells = [(outcome.rule, run.labels[key], 1 - outcome.accuracy) for run, outcome in lab.runs(part)]
    return lab.sheet(part, f"Error of logistic regression, by {meaning}", cells, bad=True, across=meaning)


def _transfer(lab: Lab) -> Iterator[Cell]:
    for run, outcome in lab.runs("linear"):
        if run.labels["attacks"] == "none" or _knowledge(run.labels["attacks"]) == "partial":
            yield outcome.rule, name_in(run.labels["attacks"]), 1 - outcome.accuracy


def _knowledge(attack: object) -> str:
    return attack.get("knowledge", "full") if isinstance(attack, dict) else "full"
