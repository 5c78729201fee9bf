"""Every rule under every attack, and which rule holds."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TypeVar

from fedproof.attacks import ALIE, Attack, ClientAttack, FangKrum, FangTrim, LabelFlip, Noise, SignFlip
from fedproof.core.errors import InputError, blamed_on
from fedproof.data.clients import Selection, count_of
from fedproof.rules import Mean, Pipeline
from fedproof.runs.experiment import Audit, Experiment
from fedproof.runs.result import Result
from fedproof.runs.setup import set_up
from fedproof.runs.spec import Spec, experiment_of

from .metrics import metric_for
from .ranking import BASELINE, CLEAN, summarize
from .runner import MAX_RUNS, Job, Out, Runner

Entry = TypeVar("Entry", Pipeline, Attack)

DEMO = Path(__file__).with_name("demo.toml")
STANDARD_RULES = [
    "mean",
    ["clip", "mean"],
    "median",
    "trimmed-mean",
    "meamed",
    "krum",
    "multi-krum",
    "bulyan",
    "fltrust",
]
STANDARD_ATTACKS = [LabelFlip(), Noise(), SignFlip(), ALIE(), ALIE(z="search"), FangKrum(), FangTrim()]


def audit(spec: Spec = DEMO, *, out: Out = None, progress: bool | None = None) -> Result:
    """Train under each rule and attack, and rank the rules by their worst case. With no spec, an offline demo."""
    given = experiment_of(spec)
    plan, base = _resolved(given), given.alone().but(rule=Mean(), attacks=())
    assert plan.rules and plan.attacks and plan.attackers is not None
    setup = set_up(base)
    base, clients = base.but(partition=setup.experiment.partition), len(setup.federation.members)
    with blamed_on("audit", "attackers"):
        attackers = count_of(plan.attackers, clients)
        if not 0 < attackers < clients:
            raise InputError(f"an audit needs both attackers and honest clients, but {attackers} of {clients} attack")
    f = -(-attackers * min(base.topology.rule_sizes(setup.cast.members, setup.cast.edges), default=1) // clients)

    with blamed_on("audit"):
        rules = _by_label([Pipeline(*stages) for stages in plan.rules], "rules")
        attacks = _by_label(list(plan.attacks), "attacks")
    columns: dict[str, list[Attack]] = {CLEAN: []}
    columns |= {label: [_by(attack, plan.attackers)] for label, attack in attacks.items()}
    grid = [(rule, _with_f(rules[rule], f), attack) for rule, attack in product(rules, columns)]
    if not any(pipeline.caption(without=("f",)) == "mean" for pipeline in rules.values()):
        grid.append((BASELINE, Pipeline(Mean(f=f)), CLEAN))
    if len(grid) * plan.seeds > MAX_RUNS:
        raise InputError(f"{len(grid) * plan.seeds:,} runs are more than the limit of {MAX_RUNS:,}", "audit")
    jobs = [
        Job({"rule": rule, "attack": attack}, base.but(rule=pipeline, attacks=columns[attack], seed=base.seed + repeat))
        for rule, pipeline, attack in grid
        for repeat in range(plan.seeds)
    ]
    runner = Runner(out, progress)
    runs = runner.run(jobs)
    trusting = {label for label, pipeline in rules.items() if pipeline.needs_trusted_data}
    table = {key: value for key, value in base.but(audit=plan).table().items() if key not in ("rule", "attacks")}
    for entry in table["audit"]["attacks"]:
        entry.pop("clients", None)
    return runner.conclude(table, summarize(runs, trusting, attackers, f, metric_for(base)), runs)


def _resolved(experiment: Experiment) -> Audit:
    plan = experiment.audit or Audit()
    for index, attack in enumerate(plan.attacks or ()):
        if "clients" in attack.model_fields_set:
            raise InputError(
                "every attack in an audit has the same clients; set audit.attackers", f"audit.attacks.{index}.clients"
            )
    if plan.attacks == ():
        raise InputError("name at least one attack", "audit.attacks")
    standard = Audit(rules=STANDARD_RULES).rules or ()
    own_rule = [] if experiment.rule in standard else [experiment.rule]
    own_attacks = [attack.without("clients") for attack in experiment.attacks]
    usual_attackers = next((attack.clients for attack in experiment.attacks if isinstance(attack, ClientAttack)), 0.2)
    return plan.but(
        rules=plan.rules or [*standard, *own_rule],
        attacks=plan.attacks or list({attack.caption(): attack for attack in STANDARD_ATTACKS + own_attacks}.values()),
        attackers=usual_attackers if plan.attackers is None else plan.attackers,
    )


def _by_label(entries: Sequence[Entry], key: str) -> dict[str, Entry]:
    """An entry goes by its name, and shows its settings only where another has the same name."""
    names = [entry.bare_caption() for entry in entries]
    labels = [entry.caption() if names.count(name) > 1 else name for entry, name in zip(entries, names, strict=True)]
    for place, entry in enumerate(entries):
        if entry in entries[:place]:
            raise InputError(f"{labels[place]} is listed twice", key)
    labels = [
        f"{label} #{labels[:i].count(label) + 1}" if labels.count(label) > 1 else label
        for i, label in enumerate(labels)
    ]
    return dict(zip(labels, entries, strict=True))


def _by(attack: Attack, attackers: Selection) -> Attack:
    return attack.but(clients=attackers) if "clients" in type(attack).model_fields else attack


def _with_f(pipeline: Pipeline, f: int) -> Pipeline:
    return pipeline if pipeline.given_f is not None else Pipeline(*pipeline.stages[:-1], pipeline.rule.but(f=f))
