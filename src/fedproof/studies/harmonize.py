"""Train, find the parties whose inputs differ, align them, and train again (Deb, 2021)."""

from collections.abc import Sequence

import numpy as np

from fedproof.core.errors import InputError
from fedproof.core.records import Id, Run
from fedproof.core.summaries import Harmony, Party
from fedproof.data.encoding import Numeric
from fedproof.federation import Solo
from fedproof.forensics.maps import Alignment
from fedproof.forensics.moments import Divergence, Moments, divergences
from fedproof.runs.experiment import Experiment
from fedproof.runs.result import Result
from fedproof.runs.setup import Setup, set_up
from fedproof.runs.simulation import Keep
from fedproof.runs.spec import Spec, experiment_of

from .runner import Cluster, Job, Out, Runner, outliving

_MAX_PARTIES = 1000
_BETTER = 0.7  # a more flexible map must cut the loss to this share, since small validation sets flatter it


def harmonize(spec: Spec, *, out: Out = None, progress: bool | None = None, cluster: Cluster = None) -> Result:
    """Align the parties whose inputs differ, keeping only the maps that lower their validation loss."""
    setup = set_up(outliving(experiment_of(spec).alone().but(align=()), out))
    _check(setup)
    with Runner(out, progress, cluster) as runner:
        return _harmonize(setup, runner)


def _harmonize(setup: Setup, runner: Runner) -> Result:
    experiment, ids = setup.experiment, setup.population.ids
    (before,) = runner.run([Job({"run": "before"}, experiment, "model")])
    assert before.outcome
    members, classes, population = setup.federation.members.tolist(), len(setup.dataset.classes), setup.population
    moments = [Moments.of(population.held_by(number), classes) for number in members]
    found = dict(
        zip(members, divergences(moments, [before.outcome.client_validation_loss[n] for n in members]), strict=True)
    )

    checked = [number for number in members if found[number].checked] or members
    alike = [number for number in checked if not found[number].found]
    alike = alike or [min(checked, key=lambda number: float(np.square(found[number].offsets).mean()))]
    odd, reference = [number for number in checked if number not in alike], [ids[number] for number in alike]

    def aligned(label: str, methods: dict[int, str], keep: Keep = "scores") -> Job:
        align = [
            {"name": method, "clients": [ids[number]], "reference": reference} for number, method in methods.items()
        ]
        return Job({"run": label}, experiment.but(align=align), keep)

    methods = list(Alignment.catalogue()) if odd else []
    trials = runner.run([aligned(f"all by {method}", dict.fromkeys(odd, method)) for method in methods], strict=False)
    chosen = {
        number: method for number in odd if (method := _best(number, before, dict(zip(methods, trials, strict=True))))
    }
    final = aligned("after", chosen, "model")
    (after,) = runner.run([final])
    # Each party chose while all others were mapped, so the mixture must also beat mapping them all, and none.
    rivals = [({}, before), *([(dict.fromkeys(odd, methods[0]), trials[0])] if chosen else [])]
    best, rival = min(rivals, key=lambda pair: _loss(pair[1]))
    if chosen != best and _loss(rival) <= _loss(after):
        chosen, final = best, aligned("after", best, "model")
        (after,) = runner.run([final])
    others = _alternatives(experiment, [ids[number] for number in odd])
    compared = dict(
        zip(others, runner.run([Job({"run": name}, job) for name, job in others.items()], strict=False), strict=True)
    )

    def accuracy(run: Run | None, number: int) -> float | None:
        return run.outcome.client_accuracy[number] if run and run.outcome else None

    parties = [
        Party(
            id=ids[number],
            divergent=found[number].found,
            reason=_reason(found[number], moments[place], setup),
            map=chosen.get(number),
            examples=int((population.test.owners == number).sum()),
            validation_loss=before.outcome.client_validation_loss[number],
            before=accuracy(before, number),
            after=accuracy(after, number),
            tried={method: accuracy(run, number) for method, run in zip(methods, trials, strict=True)},
            **{name: accuracy(compared.get(name), number) for name in ("excluded", "median", "krum", "alone")},
        )
        for place, number in enumerate(members)
    ]
    assert after.outcome
    summary = Harmony(
        clients=parties, reference=reference, before=before.outcome.accuracy, after=after.outcome.accuracy
    )
    runs = [after, before, *trials, *compared.values()]
    return runner.conclude(final.experiment.table(), summary, runs, runner.kit(after, set_up(final.experiment)))


def _check(setup: Setup) -> None:
    if not 2 <= len(setup.federation.members) <= len(setup.population.ids) <= _MAX_PARTIES:
        raise InputError(f"harmonizing takes 2 to {_MAX_PARTIES:,} clients", "partition")
    if not setup.experiment.topology.updates_a_round(len(setup.federation.members)):
        raise InputError("harmonizing needs a shared model and a server; use star or relay", "topology")
    if len(setup.population.validation.examples) == 0:
        raise InputError("maps are chosen on the validation set, so it can't be empty", "holdout.validation")
    if not setup.dataset.train.x.is_floating_point():
        raise InputError("the inputs are tokens, which can't be aligned", "data")


def _loss(run: Run, number: int | None = None) -> float:
    if run.outcome is None:
        return np.inf
    loss = run.outcome.validation_loss if number is None else run.outcome.client_validation_loss[number]
    return np.inf if loss is None else loss


def _best(number: int, before: Run, trials: dict[str, Run]) -> str | None:
    """The simplest map comes first, and only has to beat having none."""
    best, bar = None, _loss(before, number)
    for method, run in trials.items():
        if (loss := _loss(run, number)) < bar:
            best, bar = method, _BETTER * loss
    return best


def _alternatives(experiment: Experiment, odd: Sequence[Id]) -> dict[str, Experiment]:
    others = {name: experiment.but(rule=name) for name in ("median", "krum")}
    others["alone"] = experiment.but(rule="mean", topology=Solo())
    return others | ({"excluded": experiment.but(exclude=[*experiment.exclude, *odd])} if odd else {})


def _reason(divergence: Divergence, moments: Moments, setup: Setup) -> str:
    if not divergence.found:
        return "its inputs match the others'" if divergence.checked else "it has too few examples to compare"
    encoder, (means, variances) = setup.dataset.encoder, moments.mixed(moments.counts)
    columns = [column for column in encoder.columns for _ in column.features] if encoder else []
    names = encoder.features if encoder else [f"input {place}" for place in range(len(means))]
    places = [place for place in np.argsort(-np.abs(divergence.offsets)).tolist() if divergence.beyond_chance[place]]
    parts = []
    for place in places[:3]:
        offset, column = divergence.offsets[place], columns[place] if columns else None
        if isinstance(column, Numeric) and variances[place] < 1e-10:
            value = round(column.mean + column.scale * means[place], 3) + 0.0
            parts.append(f"{names[place]} is {'always missing' if means[place] == 0 else f'{value:g} in every row'}")
        else:
            parts.append(
                f"{names[place]} is {abs(offset):.1f} standard deviations {'higher' if offset > 0 else 'lower'}"
            )
    parts += [f"{len(places) - 3:,} more differ"] * (len(places) > 3)
    return "; ".join(parts + [f"its inputs vary {divergence.gain:.2g} times as much"] * (divergence.gain != 1))
