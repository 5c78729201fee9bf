"""Searching each rule's settings on validation data, with the same budget for all."""

import math
from dataclasses import replace
from typing import Any

from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.core.records import Run
from fedproof.core.settings import Table
from fedproof.runs.experiment import Experiment
from fedproof.runs.spec import experiment_of, flattened, storable

from .contest import Contest
from .runner import Runner

Space = dict[str, list[Any]]

_BUDGET, _RATES, _MOMENTUM = 6, (1, 0.3, 3, 0.1, 10), 0.9


class Tuning:
    """A rule's first candidate is the spec as it is, and the others are drawn from its space."""

    def __init__(self, contest: Contest) -> None:
        self._contest, self._candidates, self.budget = contest, dict[str, list[Table]](), 0
        if (wanted := contest.plan.tune) is False:
            return
        given = dict(flattened(wanted)) if isinstance(wanted, dict) else {}
        if not isinstance(budget := given.pop("budget", _BUDGET), int) or budget < 2:
            raise InputError(f"should be a whole number of candidates, at least 2, not {budget!r}", "budget")
        if contest.base.holdout.validation == 0:
            raise InputError("needs validation data; raise holdout.validation")
        for key, values in given.items():
            if not isinstance(values, list | tuple) or not values or key.partition(".")[0] not in _TUNABLE:
                raise InputError(f"should be a list of values for a key under {', '.join(_TUNABLE)}", key)
            if key in ("topology.per_round", "topology.name"):
                raise InputError("would change the attackers in a round, and so f; audit each value apart", key)
            if not any(_space(clean, {key: list(values)}) for clean in contest.rules.values()):
                raise InputError("none of the rules has this setting", key)
        spaces = {rule: _space(clean, given or _usual(clean)) for rule, clean in contest.rules.items()}
        self._candidates = {rule: _drawn(space, budget) for rule, space in spaces.items()}
        for rule, candidates in self._candidates.items():
            for changes in candidates:  # so that a mistake is blamed on `tune`
                experiment_of(contest.rules[rule], changes)
        self.budget = max(map(len, self._candidates.values()))

    def run(self, runner: Runner) -> tuple[Contest, dict[str, Table] | None]:
        """The contest with the settings that have the best worst case on the first seed, and those settings."""
        contest, metric = self._contest, self._contest.metric
        if not self._candidates:
            return contest, None
        trials = [(rule, changes) for rule, candidates in self._candidates.items() for changes in candidates]
        rows = [contest.jobs(rule, 1, experiment_of(contest.rules[rule], changes)) for rule, changes in trials]
        runs = iter(runner.run([replace(job, keep=metric.validating) for row in rows for job in row], tolerant=True))
        best: dict[str, tuple[float, Table]] = {}
        for (rule, changes), row in zip(trials, rows, strict=True):
            score = self._worst([next(runs) for _ in row])
            if rule not in best or score > best[rule][0]:
                best[rule] = score, changes
        rules = {rule: experiment_of(contest.rules[rule], changes) for rule, (_, changes) in best.items()}
        return replace(contest, rules=rules), {rule: storable(changes) for rule, (_, changes) in best.items()}

    def _worst(self, runs: list[Run]) -> float:
        if any(run.failed for run in runs):
            return -math.inf
        return min((self._contest.metric.on_validation(run.outcome) for run in runs if run.outcome), default=-math.inf)


_TUNABLE = ("training", "rule", "topology")


def _usual(clean: Experiment) -> Space:
    """The rate, momentum where clients can keep it, and what the stages declare."""
    recipe = clean.training
    space: Space = {"training.lr": [float(f"{recipe.base_rate * factor:.3g}") for factor in _RATES]}
    if recipe.optimizer == "sgd" and not recipe.momentum and recipe.state == "keep" and clean.rounds > 1:
        space["training.optimizer, training.momentum"] = [("sgd", 0.0), ("ema", _MOMENTUM)]
    for place, stage in enumerate(clean.rule):
        space |= {
            f"rule.{place}.{key}": values for key, values in stage.tunable.items() if key not in stage.model_fields_set
        }
    return space


def _space(clean: Experiment, keys: Space) -> Space:
    """A key such as rule.m goes to the stages that have it."""
    space: Space = {}
    for key, values in keys.items():
        table, _, setting = key.partition(".")
        places = [place for place, stage in enumerate(clean.rule) if stage.has_setting(setting)]
        anywhere = table == "rule" and not setting[:1].isdecimal()
        space |= {f"rule.{place}.{setting}": values for place in places[-1:]} if anywhere else {key: values}
    return space


def _drawn(space: Space, budget: int) -> list[Table]:
    """The same draws for each rule, as far as their spaces agree. A smaller space is searched whole."""
    candidates: list[Table] = [{}]
    wanted = min(budget, 1 + math.prod(map(len, space.values())) * bool(space))
    for draw in range(100 * budget):
        changes: Table = {}
        for keys, values in space.items():
            turn = Key(0).at(keys, draw // len(values)).numpy().permutation(len(values))  # each value gets its turn
            value = values[turn[draw % len(values)]]
            changes |= dict(zip(keys.split(", "), value, strict=True)) if ", " in keys else {keys: value}
        if len(candidates) == wanted:
            break
        candidates += [changes] * (changes not in candidates)
    return candidates
