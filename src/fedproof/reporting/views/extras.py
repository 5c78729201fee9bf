"""Scores that only some runs have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fedproof.core.summaries import Average


@dataclass(frozen=True)
class Extra:
    column: str
    title: str
    of: Callable[[Average], float | None]
    bad: bool = False  # a high value is bad


_EXTRAS = [
    Extra("attack success", "Backdoor success", lambda row: row.attack_success, bad=True),
    Extra("target class", "Accuracy on the target class", lambda row: row.target_accuracy),
    Extra("robust: worst", "Robust accuracy", lambda row: row.robust_accuracy.worst if row.robust_accuracy else None),
    Extra("pgd", "Accuracy under plain PGD", lambda row: row.robust_accuracy.pgd if row.robust_accuracy else None),
]
ACCURACY = Extra("accuracy", "Accuracy", lambda row: row.accuracy)


def extras_in(rows: Sequence[Average]) -> list[Extra]:
    return [extra for extra in _EXTRAS if any(extra.of(row) is not None for row in rows)]


def masking(cases: Sequence[str]) -> list[str]:
    if not cases:
        return []
    return [
        f"Robustness is masked with {'; '.join(cases)}: plain PGD misleads there, and even the worst may be too high."
    ]
