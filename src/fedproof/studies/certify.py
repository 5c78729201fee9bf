"""Train an ensemble over few clients each, and certify its votes (Cao, Jia and Gong, 2021)."""

import hashlib
import json
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fedproof.certificates import Certify, Ensemble
from fedproof.core.errors import InputError, blamed_on
from fedproof.core.keys import Key
from fedproof.core.own_code import is_reference
from fedproof.core.records import Id
from fedproof.core.summaries import Certification, CertifiedCurve
from fedproof.federation import Star
from fedproof.kernels import threads
from fedproof.kernels.jit import Array
from fedproof.reporting.words import ceiling_of
from fedproof.runs.experiment import Experiment
from fedproof.runs.fingerprint import fingerprint, sources_of
from fedproof.runs.folder import Folder
from fedproof.runs.members import Members, check_isolation
from fedproof.runs.prediction import Kit
from fedproof.runs.result import Result
from fedproof.runs.saved_ensemble import Roster, SavedEnsemble
from fedproof.runs.setup import Setup, cast_of, set_up
from fedproof.runs.spec import Spec, experiment_of, storable
from fedproof.runs.voters import Member, each_member

from .runner import Cluster, Job, Out, Runner

_BASELINE_PER_ROUND = 100
_FEWER_MODELS = 10, 5, 2  # divisors


@dataclass(frozen=True)
class _Draft:
    """An ensemble before training."""

    ensemble: Ensemble
    setup: Setup
    members: Members
    keys: list[str]


def certify(spec: Spec, *, out: Out = None, progress: bool | None = None, cluster: Cluster = None) -> Result:
    """Train an ensemble, and say how many malicious clients each of its predictions provably survives.

    Without `out`, the members wait in a temporary folder for as long as the result is kept.
    """
    with Runner(out, progress, cluster) as runner:
        return _certify(experiment_of(spec), runner, out)


def _certify(given: Experiment, runner: Runner, out: Out) -> Result:
    plan, given = given.certify or Certify(), given.alone()
    main, *others = [_draft(given, each) for each in (plan, *plan.others())]
    ensemble, setup = main.ensemble, main.setup
    test, validation = (part.examples.y.numpy() for part in (setup.population.test, setup.validation))
    baseline = Job(
        {"run": "single-model FedAvg"}, _asking(given, min(_BASELINE_PER_ROUND, ensemble.clients)).but(rule="mean")
    )
    set_up(baseline.experiment)  # it runs last, so any mistake in it must surface now
    temporary = TemporaryDirectory() if out is None else None
    folder = Folder.claim(Path(temporary.name if temporary else str(out)))
    most, most_saved = ensemble.ceiling(len(test))
    runner.progress.say(ceiling_of(most, most_saved))

    votes, fixed = _votes(main, folder, runner)
    on_test, fewer = votes[:, : len(test)], sorted({len(votes) // divisor for divisor in _FEWER_MODELS} - {0})
    whole = _curve(ensemble, on_test, test)
    thinned = [ensemble.thinned(models, Key(given.seed).at("thinning")) for models in fewer]
    by_k = [_curve(each.ensemble, _votes(each, folder, runner)[0][:, : len(test)], test) for each in others]
    (single,) = runner.run([baseline])
    assert single.outcome
    summary = Certification(
        **dict(whole),
        clients=ensemble.clients,
        inputs=len(test),
        confidence=1 - plan.alpha if ensemble.kind == "sampled" else 1,
        fixed_votes=fixed,
        attackers=single.outcome.attackers,
        single_model_accuracy=single.outcome.accuracy,
        validation=_curve(ensemble, votes[:, len(test) :], validation, len(test)) if len(validation) else None,
        by_models=[*(_curve(smaller, on_test[places], test) for smaller, places in thinned), whole],
        by_k=sorted([whole, *by_k], key=lambda curve: curve.k),
    )
    dataset = setup.dataset
    roster = Roster(
        ensemble=ensemble,
        keys=main.keys,
        classes=dataset.classes,
        shape=dataset.shape,
        takes_floats=dataset.train.x.is_floating_point(),
        source=sources_of(storable(given.model.table())) if is_reference(given.model.origin()) else None,
    )
    saved = SavedEnsemble(roster, folder, main.members.workshop, temporary)
    stored = given.but(partition=setup.experiment.partition, certify=plan)
    return runner.conclude(stored.table(), summary, [single], Kit(ensemble=saved))


def _draft(given: Experiment, plan: Certify) -> _Draft:
    if not isinstance(given.topology, Star):
        raise InputError("each member of an ensemble is a star; remove this, or use star", "topology")
    cast = cast_of(given)
    with blamed_on("certify"):
        ensemble = plan.ensemble([cast.population.ids[number] for number in cast.members], Key(given.seed))
    try:
        setup = set_up(_asking(given, max(map(len, ensemble.members))))
    except InputError as error:
        if error.key != "rule":
            raise
        raise InputError(f"{error.problem}. In an ensemble, n is certify.k", "rule") from error
    check_isolation(setup)
    defence, sizes = setup.federation.defence, list(map(len, ensemble.members))
    if 4 * (small := sum(defence.f_if_possible(size) is None for size in sizes)) > len(sizes):
        raise InputError(
            f"{small} of the {len(sizes)} groups are too small for {defence.caption()}; raise k", "certify"
        )
    # Groups of any size share a name, so that a group is reused whatever becomes of the others.
    shared = fingerprint(setup, "member", given.but(partition=setup.experiment.partition)) or uuid.uuid4().hex
    keys = [hashlib.sha256(json.dumps([shared, clients]).encode()).hexdigest()[:24] for clients in ensemble.members]
    return _Draft(ensemble, setup, Members(setup, given), keys)


def _asking(experiment: Experiment, most: int) -> Experiment:
    star = experiment.topology
    assert isinstance(star, Star)
    return experiment.but(topology=star.but(per_round=min(star.per_round or most, most)))


def _votes(draft: _Draft, folder: Folder, runner: Runner) -> tuple[Array, int]:
    """Members by held-out inputs, and how many members failed. Each is saved as it finishes, and then forgotten."""
    clients, rounds = dict(zip(draft.keys, draft.ensemble.members, strict=True)), draft.setup.experiment.rounds
    done: dict[str, tuple[Array, bool]] = {}
    for key in clients:
        with suppress(InputError):  # a damaged one is trained again
            if member := Member.read(folder.member(key)):
                done[key] = member.votes.copy(), not member.tensors

    def keep(key: str, make: Callable[..., Member]) -> None:
        with runner.progress.run(rounds) as after_round:
            member = make() if crew else make(clients[key], after_round)
        member.save(folder.member(key))
        done[key] = member.votes, not member.tensors

    pending = [key for key in clients if key not in done]
    crew, largest = runner.crew if pending else None, max(map(len, draft.ensemble.members))
    with runner.progress.showing([rounds] * len(pending), len(done), "member"):
        if crew:
            order = partial(crew.packer.order, _member, draft.members.given, largest)
            crew.work_through(deque(pending), lambda key: order(clients[key]), keep)
        else:
            each_member(partial(keep, make=draft.members.train), pending, draft.setup.engine)
    return np.stack([done[key][0] for key in draft.keys]), sum(done[key][1] for key in draft.keys)


def _member(given: Experiment, largest: int, clients: list[Id]) -> Member:
    """On a worker."""
    with threads.claimed():
        return Members(set_up(_asking(given, largest)), given).train(clients, lambda: None)


def _curve(ensemble: Ensemble, votes: Array, truth: Array, inputs: int | None = None) -> CertifiedCurve:
    ballot, (most, most_saved) = ensemble.count(votes, inputs), ensemble.ceiling(inputs or len(truth))
    right = ballot.labels == truth

    def by_attackers(levels: Array, largest: int) -> list[float]:
        """It ends with the first number of attackers that can't be certified."""
        return [float(np.mean(right & (levels >= attackers))) for attackers in range(largest + 2)]

    return CertifiedCurve(
        kind=ensemble.kind,
        k=ensemble.k,
        models=len(votes),
        accuracy=float(right.mean()),
        abstained=float(np.mean(ballot.certified < 0)),
        certified_accuracy=by_attackers(ballot.certified, most),
        certified_accuracy_saved=by_attackers(ballot.certified_saved, most_saved),
    )
