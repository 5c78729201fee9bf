"""What an audit compares, and the run behind each of its cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from fedproof.attacks import ALIE, Attack, ClientAttack
from fedproof.core.errors import InputError, blamed_on
from fedproof.core.records import Id
from fedproof.data.clients import Selection, count_of
from fedproof.rules import Mean, Pipeline
from fedproof.runs.audit_plan import Audit
from fedproof.runs.experiment import Experiment
from fedproof.runs.setup import set_up

from .runner import Job
from .yardstick import Yardstick

Entry = TypeVar("Entry", Pipeline, Attack)

CLEAN, BASELINE = "none", "FedAvg baseline"
STANDARD_RULES = [
    "mean", ["clip", "mean"], "median", "trimmed-mean", "meamed", "krum", "multi-krum", "bulyan", "centered-clipping",
    "robust", "fltrust",
]  # fmt: skip
STANDARD_ATTACKS = [
    "label-flip", "noise", "sign-flip", "alie", ALIE(z="search"), "fang-krum", "fang-trim", "tailored", "backdoor",
]  # fmt: skip

_SITES_IN_TURN = 10


@dataclass(frozen=True)
class Contest:
    plan: Audit  # with its defaults filled in
    base: Experiment
    rules: dict[str, Experiment]  # the clean run of each, by its label; the baseline is among them
    attacks: dict[str, Attack]
    gangs: list[Selection]  # each is tried
    attackers: int
    ids: list[Id]  # of those that take part
    f: int
    metric: Yardstick

    @classmethod
    def of(cls, given: Experiment) -> "Contest":
        plan, base = _resolved(given), given.alone().but(rule=Mean(), attacks=())
        assert plan.rules and plan.attacks and plan.attackers is not None
        setup = set_up(base)
        base, clients = base.but(partition=setup.experiment.partition), len(setup.federation.members)
        with blamed_on("audit", "attackers"):
            if not 0 < (count := count_of(plan.attackers, clients)) < clients:
                raise InputError(f"an audit needs both attackers and honest clients, but {count} of {clients} attack")
        f = -(-count * min(base.topology.rule_sizes(setup.cast.members, setup.cast.edges), default=1) // clients)
        with blamed_on("audit"):
            pipelines = _by_label([Pipeline(*stages) for stages in plan.rules], "rules") | {BASELINE: Pipeline(Mean())}
            attacks = _by_label(list(plan.attacks), "attacks")
        ids = [setup.population.ids[number] for number in setup.federation.members.tolist()]
        gangs = [plan.attackers] if isinstance(setup.population.ids, range) else _in_turn(ids, plan.attackers)
        rules = {label: base.but(rule=pipeline.with_f(f)) for label, pipeline in pipelines.items()}
        return cls(plan, base, rules, attacks, gangs, count, ids, f, Yardstick.of(setup))

    @property
    def ranked(self) -> list[str]:
        return [label for label in self.rules if label != BASELINE]

    @property
    def clients(self) -> int:
        return len(self.ids)

    def gang(self, count: int, like: list[Id] | None) -> Selection:
        """So many attackers, beginning with those of a turn, or those that the spec lists."""
        first = like or (list(self.gangs[0]) if isinstance(self.gangs[0], tuple) else [])
        others = [
            client for client in self.ids if str(client).casefold() not in {str(each).casefold() for each in first}
        ]
        return (*first, *others)[:count] if first else count

    def jobs(self, rule: str, seeds: int, clean: Experiment | None = None) -> list[Job]:
        """A rule's row. `clean` takes the place of its own settings."""
        cells: list[tuple[str, Selection | None]] = [(CLEAN, None)]
        for label, attack in self.attacks.items() if rule != BASELINE else ():
            cells += [(label, gang) for gang in (self.gangs if _takes_clients(attack) else [None])]
        return [self.job(rule, attack, gang, repeat, clean) for attack, gang in cells for repeat in range(seeds)]

    def job(
        self, rule: str, attack: str, gang: Selection | None, repeat: int = 0, clean: Experiment | None = None
    ) -> Job:
        labels: dict[str, object] = {"rule": rule, "attack": attack}
        if len(self.gangs) > 1 and isinstance(gang, tuple):
            labels["attackers"] = list(gang)
        attacks = [] if attack == CLEAN else [self.attacks[attack]]
        attacks = attacks if gang is None else [each.but(clients=gang) for each in attacks]
        return Job(labels, (clean or self.rules[rule]).but(attacks=attacks, seed=self.base.seed + repeat))


def _resolved(experiment: Experiment) -> Audit:
    plan, standard = experiment.audit or Audit(), Audit(rules=STANDARD_RULES, attacks=STANDARD_ATTACKS)
    for index, attack in enumerate(plan.attacks or ()):
        if "clients" in attack.model_fields_set and _takes_clients(attack):
            raise InputError(
                "every attack in an audit has the same clients; set audit.attackers", f"audit.attacks.{index}.clients"
            )
    if plan.attacks == ():
        raise InputError("name at least one attack", "audit.attacks")
    assert standard.rules and standard.attacks
    own_rule = [] if experiment.rule in standard.rules else [experiment.rule]
    attacks = [*standard.attacks, *(attack.without("clients") for attack in experiment.attacks)]
    usual_attackers = next((attack.clients for attack in experiment.attacks if isinstance(attack, ClientAttack)), 0.2)
    return plan.but(
        rules=plan.rules or [*standard.rules, *own_rule],
        attacks=plan.attacks or list({attack.caption(): attack for attack in attacks}.values()),
        attackers=usual_attackers if plan.attackers is None else plan.attackers,
    )


def _in_turn(ids: list[Id], attackers: Selection) -> list[Selection]:
    """Real sites differ too much for one to stand for all. Where several attack, each leads a gang in turn."""
    if isinstance(attackers, tuple) or len(ids) > _SITES_IN_TURN:
        return [attackers]
    return [tuple((ids * 2)[first : first + count_of(attackers, len(ids))]) for first in range(len(ids))]


def _by_label(entries: Sequence[Entry], key: str) -> dict[str, Entry]:
    """An entry goes by its name, and shows its settings only where another has the same name."""
    names = [entry.caption() if getattr(entry, "sybils", 0) else entry.bare_caption() for entry in entries]
    labels = [entry.caption() if names.count(name) > 1 else name for entry, name in zip(entries, names, strict=True)]
    for place, entry in enumerate(entries):
        if entry in entries[:place]:
            raise InputError(f"{labels[place]} is listed twice", key)
    labels = [
        f"{label} #{labels[:i].count(label) + 1}" if labels.count(label) > 1 else label
        for i, label in enumerate(labels)
    ]
    return dict(zip(labels, entries, strict=True))


def _takes_clients(attack: Attack) -> bool:
    """Sybils may also attack alone."""
    return "clients" in type(attack).model_fields and not (
        getattr(attack, "sybils", 0) and not getattr(attack, "clients", 0)
    )
