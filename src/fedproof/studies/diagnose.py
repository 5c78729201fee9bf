"""Who is cheating, how, and who is merely different."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from fedproof.core.errors import InputError
from fedproof.core.records import Id, Outcome, Run
from fedproof.core.summaries import Diagnosis, Federated, Rerun
from fedproof.forensics.handovers import jumps
from fedproof.forensics.labels import mostly_swapped
from fedproof.forensics.verdicts import judge
from fedproof.runs.experiment import Experiment
from fedproof.runs.result import Result, load
from fedproof.runs.setup import set_up
from fedproof.runs.spec import Spec, experiment_of

from .runner import Cluster, Job, Out, Runner, outliving

_MAX_RERUNS = 6


def diagnose(
    source: Spec | Result, *, out: Out = None, progress: bool | None = None, cluster: Cluster = None
) -> Result:
    """Give each client a verdict, from a spec or from a finished run's folder.

    A folder is judged by its stored evidence alone. With a spec, the federation is also trained without the
    suspects, and a relay again with each of them last.
    """
    with Runner(out, progress, cluster) as runner:
        return _diagnose(source, runner, out)


def _diagnose(source: Spec | Result, runner: Runner, out: Out) -> Result:
    if isinstance(source, Result) or (isinstance(source, str | PathLike) and Path(source).is_dir()):
        stored = source if isinstance(source, Result) else load(source)
        summary = stored.study.summary
        if not stored.runs:
            raise InputError("these results hold no run; those of a reproduction are in its folder parts/")
        diagnosis = _judged_live(summary, stored.runs[0]) if isinstance(summary, Federated) else None
        diagnosis = summary if isinstance(summary, Diagnosis) and summary.accuracy is None else diagnosis
        diagnosis, run = diagnosis or _judged(stored.runs[0]), runner.adopt(stored.runs[0], stored.kit.state_dict)
        return runner.conclude(stored.spec, diagnosis, [replace(run, labels={"run": "as given"})], stored.kit)

    setup = set_up(outliving(experiment_of(source).alone(), out))
    experiment = setup.experiment
    if not experiment.topology.updates_a_round(len(setup.federation.members)):
        raise InputError(
            f"{experiment.topology.name} has no server that could judge updates; use star or relay", "topology"
        )
    runs = runner.run([Job({"run": "as given"}, experiment, "evidence")])
    diagnosis = _judged(runs[0])
    suspects = [client.id for client in diagnosis.clients if client.verdict == "suspect"]
    if experiment.topology.one_at_a_time:
        visits = [diagnosis.clients[number].id for number in runs[0].evidence()["ids"][0]]
        implicated = [client for jump in diagnosis.jumps for client in (jump.target, jump.source)]
        lasts = list(dict.fromkeys(suspects + implicated))[:_MAX_RERUNS]
        again = runner.run([_with_last(experiment, visits, client) for client in lasts])
        reruns = [_rerun(client, run.outcome) for client, run in zip(lasts, again, strict=True) if run.outcome]
        runs, diagnosis = runs + again, diagnosis.model_copy(update={"reruns": reruns})
    if 0 < len(suspects) < len(setup.federation.members):
        runs += runner.run(
            [Job({"run": "without the suspects"}, _without(experiment, suspects, len(setup.federation.members)))],
            strict=False,
        )
        diagnosis = diagnosis.model_copy(
            update={"accuracy_without_suspects": runs[-1].outcome and runs[-1].outcome.accuracy}
        )
    return runner.conclude(experiment.table(), diagnosis, runs, runner.kit(runs[0], setup))


def _judged(run: Run) -> Diagnosis:
    evidence, outcome = run.evidence(), run.outcome
    if outcome is None or "sizes" not in evidence:
        raise InputError(
            "these results hold no evidence about clients; only `run` with a results folder and `diagnose` keep it,"
            " for a star or a relay"
        )
    clients = judge(evidence, outcome.ids, outcome.classes)
    return Diagnosis(clients=clients, accuracy=outcome.accuracy, jumps=jumps(evidence, outcome.ids))


def _judged_live(federation: Federated, run: Run) -> Diagnosis:
    clients = judge(run.evidence(), [node.name for node in federation.nodes], federation.classes)
    return Diagnosis(clients=clients, classes=federation.classes, accuracy=None, jumps=[])


def _with_last(experiment: Experiment, visits: list[Id], last: Id) -> Job:
    order = [*(client for client in visits if client != last), last]
    return Job({"run": f"{last} last"}, experiment.but(topology=experiment.topology.but(order=order)))


def _rerun(last: Id, outcome: Outcome) -> Rerun:
    """The pairs of classes that the model mostly mistakes for each other, on the validation set."""
    confusion = np.array(outcome.validation_confusion).reshape(-1, len(outcome.classes))
    pairs = np.argwhere(np.triu(mostly_swapped(confusion))).tolist() if len(confusion) else []
    swapped = [(outcome.classes[a], outcome.classes[b]) for a, b in pairs]
    return Rerun(last=last, validation_accuracy=outcome.validation_accuracy, swapped=swapped)


def _without(experiment: Experiment, suspects: list[Id], members: int) -> Experiment:
    """The rule's f is chosen anew, and a round asks no more clients than are left."""
    topology, left = experiment.topology, members - len(suspects)
    if topology.updates_a_round(left) > left:
        topology = topology.without("per_round")
    rule = [stage.without("f") for stage in experiment.rule]
    return experiment.but(exclude=[*experiment.exclude, *suspects], topology=topology, rule=rule)
