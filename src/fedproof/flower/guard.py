"""The server of a real federation, apart from how messages travel."""

import hashlib
import secrets
from dataclasses import replace
from functools import partial
from logging import WARNING
from typing import Any

import numpy as np
import torch
from flwr.app import RecordDict
from flwr.common import log
from torch import Tensor

from fedproof.core.errors import NotApplicable
from fedproof.core.keys import Key
from fedproof.core.records import Evidence
from fedproof.core.state import Stateful, widened
from fedproof.core.summaries import Federated, Node
from fedproof.core.updates import Updates
from fedproof.federation.selection import Selector
from fedproof.federation.stages import Exchange, Ruling, defend, scorer
from fedproof.forensics.verdicts import judge
from fedproof.forensics.witness import Witness
from fedproof.kernels import threads
from fedproof.rules import Pipeline, ServerView
from fedproof.training.optimizers import Memory

from .arrays import Malformed, Model
from .journal import Journal
from .replies import Replies, only_arrays
from .roster import Roster
from .settings import Deployment
from .trusted import Trusted

_UNDECLARED = 1000  # examples, for diagnosis, which doubts only a node that is known to have few
_PROBATION = 5  # rounds before anybody is quarantined


class Guard(Stateful):
    """Inside it, nodes go by their place in `roster`."""

    kept = ("done", "roster", "journal", "_secret", "_f", "_states", "_memories", "_selecting", "_witnessed")

    def __init__(self, settings: Deployment) -> None:
        self.settings, self.journal, self.done, self.rounds = settings, Journal(), 0, 100
        self.roster = Roster(settings)
        self.trusted = None if settings.model is None or settings.trusted is None else Trusted(settings, settings.model)
        self._pipelines = [
            Pipeline(*(stage.renewed() for stage in each.stages)) for each in (settings.defence, *settings.shadows)
        ]
        self._states: list[dict[str, Any]] = [{} for _ in self._pipelines]
        self._secret, self._f = secrets.randbits(62), [0] * len(self._pipelines)
        self._selecting: dict[str, Any] = {}
        self._witnessed: dict[str, Any] = {}
        self._memories: dict[int, Memory] = {}  # of the server's own optimiser
        self._present = 0  # nodes that were online and admitted
        self._selector: Selector | None = None
        self._witness: tuple[int, Witness] | None = None
        self.last_updates: Updates | None = None

    def choose(self, nodes: list[int], count: int, model: Model, number: int) -> list[int]:
        selection = self.settings.selection
        by_number = {self.roster.place_of(node): node for node in self.roster.admitted(nodes)}
        members, count = np.array(list(by_number), np.int64), min(count, len(by_number))
        self._selector, self._present = Selector(members, count), len(members)
        if self.trusted and count < len(members):
            ranking = partial(self.trusted.ranking, selection.victim, len(self.roster))
            self._selector = selection.start(members, count, len(self.roster), ranking)
            self._selector.restore(widened(self._selecting, self._selector.state()))
        key = Key(self._secret if self.settings.seed is None else self.settings.seed).at("selection", number)
        with threads.claimed(), torch.no_grad():
            return [by_number[each] for each in self._selector.draw(model.weights(), number, key).tolist()]

    def step(
        self, model: Model, asked: list[int], replies: Replies, number: int
    ) -> tuple[Model | None, dict[int, RecordDict]]:
        """The next model, or None if it stays, and the replies that passed screening."""
        with threads.claimed(), torch.no_grad():
            exchange, key, problems = self._exchange(model, asked, replies, number)
            rulings = [self._ruling(place, exchange, model, key, number) for place in range(len(self._pipelines))]
            ruling, updates = rulings[0], exchange.updates
            changed = ruling.change and model.changed(ruling.change)
            self._record(number, exchange, ruling if changed else replace(ruling, change=None), rulings[1:])
        passed = set(updates.ids[ruling.passed].tolist())
        sound = {node: content for node, content in replies.contents.items() if self.roster.place_of(node) in passed}
        impossible = dict.fromkeys(
            replies.contents.keys() - sound.keys(), "its reply holds NaN, infinity or a negative variance"
        )
        self.note(number, replies.remarks | impossible | problems | replies.absent)
        if changed is None:
            log(WARNING, "The model stays as it was: %s.", ruling.problem or "the step would not be finite")
        return changed or None, sound

    def note(self, number: int, problems: dict[int, str]) -> None:
        for node, problem in sorted(problems.items()):
            log(WARNING, "Round %d, %s: %s", number, self.roster.name_of(node), problem)
            self.journal.incidents.append({"round": number, "node": self.roster.name_of(node), "problem": problem})

    def finish_round(self, model: Model, number: int) -> None:
        self.done = number
        self.journal.resize(number, len(self.roster))
        if self.trusted:
            with threads.claimed(), torch.no_grad():
                self.journal.curve.append({"round": number, "accuracy": self.trusted.score(model.weights()).accuracy})
        if self.settings.quarantine and number >= _PROBATION:
            self._quarantine()

    def evidence(self) -> Evidence:
        sizes = np.array(self.roster.sizes) if self.settings.sizes else np.full(len(self.roster), _UNDECLARED)
        witness = self._witnessing()
        return self.journal.evidence() | (witness.evidence() if witness else {}) | {"sizes": sizes}

    def summary(self) -> Federated:
        journal, arrived, passed = self.journal, self.journal.columns["arrived"], self.journal.columns["passed"]
        influence = np.divide(journal.columns["influence"].sum(axis=0), passed.sum(axis=0).clip(1), dtype=float)
        nodes = [
            Node(
                name=name,
                replies=arrived[:, number].sum(),
                dropped=(arrived & ~passed)[:, number].sum(),
                influence=influence[number] if np.isfinite(influence[number]) else None,
                turned_down={
                    rule: no[number] / seen[number] if seen[number] else None
                    for rule, (seen, no) in journal.shadowed.items()
                },
                quarantined=self.roster.quarantined.get(number),
            )
            for number, name in enumerate(self.roster.names)
        ]
        defence = self._pipelines[0]
        return Federated(
            rule=defence.caption(without=("f",)),
            f=self._f[0] if defence.uses_f(len(self.roster)) else None,
            by_size=self.settings.counts_by_size,
            rounds=self.done,
            rounds_planned=max(self.rounds, self.done),
            rounds_skipped=journal.skipped,
            classes=list(self.trusted.classes) if self.trusted else [],
            nodes=nodes,
            incidents=journal.incidents,
            trusted_accuracy={point["round"]: point["accuracy"] for point in journal.curve},
        )

    def _exchange(
        self, model: Model, asked: list[int], replies: Replies, number: int
    ) -> tuple[Exchange, Key, dict[int, str]]:
        """A reply that can't be read becomes a row of NaN, so that screening counts it."""
        senders = self.roster.admitted([node for node in asked if node not in replies.absent])
        problems = dict(replies.spoilt)
        rows = model.empty(len(senders))

        def read(row: int) -> None:
            try:
                if (node := senders[row]) in problems or (arrays := only_arrays(replies.contents[node])) is None:
                    raise Malformed(problems.get(node, "its reply does not hold one record of arrays"))
                model.read_change(arrays, rows[row])
            except Malformed as problem:
                problems[senders[row]], rows.parameters[row], rows.buffers[row] = str(problem), torch.nan, 0

        threads.spread(read, range(len(senders)))
        ids = self.roster.places_of(senders)
        updates, buffers = (Updates.of(part, ids, np.array(self.roster.sizes, float)[ids]) for part in rows.parts)
        if self.settings.seed is None:  # it follows from all replies, so it repeats, and yet no node knows it
            key = Key(int.from_bytes(hashlib.sha256(np.nan_to_num(updates.norms).tobytes()).digest()[:8]))
            order = key.at("order").numpy().permutation(len(ids))
        else:
            key, order = (
                Key(self.settings.seed),
                np.array([senders.index(node) for node in asked if node in senders], np.int64),
            )
        numbers, sent, trusted = self.roster.places_of(asked), model.weights(), self.trusted
        reference: Tensor | None = None
        if trusted and any(pipeline.needs_trusted_data for pipeline in self._pipelines):
            trusted.trainer.memories = self._memories
            reference = trusted.reference(sent, updates, key.at("server", number))
        rate, steps = (trusted.rate, trusted.steps) if trusted else (1.0, 1)
        parts = updates.take(order), buffers.take(order) if buffers.d else None
        return Exchange(sent, rate, steps, numbers, np.isin(numbers, ids), *parts, reference), key, problems

    def _ruling(self, place: int, exchange: Exchange, model: Model, key: Key, number: int) -> Ruling:
        """A default f does not fall when nodes leave, except as far as the rule needs to go on."""
        pipeline, asked = self._pipelines[place], len(exchange.asked)
        try:
            f = pipeline.choose_f(asked)
        except NotApplicable as objection:
            if place:
                log(WARNING, "A shadow rule can't judge this round: %s.", objection.problem)
            return Ruling(None, np.isfinite(exchange.updates.norms), np.zeros(exchange.updates.n), objection.problem)
        self._f[place] = f if pipeline.given_f is not None else max(f, min(self._f[place], pipeline.limit(asked)))
        score = scorer(self.trusted.score, exchange.sent) if self.trusted else None
        server = ServerView(
            self._f[place], exchange.reference, key.at("rule", number), self._states[place], score=score
        )
        return defend(exchange, pipeline, server, model.layout)

    def _record(self, number: int, exchange: Exchange, ruling: Ruling, opinions: list[Ruling]) -> None:
        updates, passed = exchange.updates, exchange.updates.take(np.flatnonzero(ruling.passed))
        self.journal.add(number, len(self.roster), exchange, ruling)
        self.last_updates = updates if self.settings.keep_updates else None
        for pipeline, opinion in zip(self._pipelines[1:], opinions, strict=True):
            self.journal.add_opinion(pipeline.caption(without=("f",)), updates.ids, opinion)
        if self._selector:
            self._selector.learn(exchange.sent, exchange.asked[~exchange.arrived], passed)
            self._selecting = self._selector.state() or self._selecting
        if passed.n and (witness := self._witnessing()):
            witness.observe(number, exchange.sent, passed, exchange.rate, exchange.steps)
            self._witnessed = witness.state()

    def _witnessing(self) -> Witness | None:
        if self.trusted and (self._witness is None or self._witness[0] != len(self.roster)):
            witness = self.trusted.witness(len(self.roster), self.rounds)
            witness.restore(widened(self._witnessed, witness.state()))
            self._witness = len(self.roster), witness
        return self._witness[1] if self._witness else None

    def _quarantine(self) -> None:
        verdicts = judge(self.evidence(), range(len(self.roster)), self.trusted.classes if self.trusted else ())
        for number, verdict in enumerate(verdicts):
            has_room = len(self.roster.quarantined) < self._f[0] and self._present > self.settings.fewest_nodes
            if verdict.verdict == "suspect" and number not in self.roster.quarantined and has_room:
                self._present -= 1
                self.roster.quarantine(number, verdict.reason)
