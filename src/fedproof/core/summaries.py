"""What is stored about each kind of study. A change here must keep old results folders readable."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from .records import EnsembleKind, Id, Knowledge, Outcome, Record, Run, Status
from .settings import Table

Verdict = Literal["ok", "different", "suspect", "unknown"]
Scale = Literal["quick", "paper"]
HOLDS_WITHIN = 0.1  # a rule that loses more is broken


class RobustAverage(Record):
    worst: float
    pgd: float
    masked: bool  # with any seed


class Average(Record):
    """Runs that differ only in their seed."""

    status: Status  # diverged if any of them did
    accuracy: float | None
    spread: float | None  # the sample standard deviation over seeds
    target_accuracy: float | None = None
    attack_success: float | None = None
    robust_accuracy: RobustAverage | None = None
    validation_accuracy: float | None
    seeds: int
    reason: str | None  # why it has no figures


class SiteScore(Record):
    site: Id | None
    score: float


class AuditCell(Average):
    rule: str
    attack: str
    attackers: list[Id] | None = None  # where sites take turns, those that did most harm
    rounds_over_f: float | None
    updates_dropped: float | None
    score: float | None = None  # what the audit ranks by, if that is not accuracy
    score_spread: float | None = None
    worst_site: SiteScore | None = None

    @property
    def labels(self) -> dict[str, Any]:
        """Of the runs behind it."""
        return self.model_dump(include={"rule", "attack", "attackers"}, exclude_none=True)

    @property
    def ranked(self) -> tuple[float | None, float | None]:
        """The figure that counts, and its spread."""
        return (self.accuracy, self.spread) if self.score is None else (self.score, self.score_spread)


class Standing(Record):
    rule: str
    needs_trusted_data: bool
    clean: float
    worst: float
    worst_attack: str
    spread: float | None
    backdoor: float | None = None  # the highest success of any
    worst_site: SiteScore | None = None  # under any attack
    breakdown: float | None = None  # the smallest share of attackers found to break it; 1 if none did
    breakdown_attack: str | None = None


class AttackStanding(Record):
    attack: str
    knowledge: Knowledge
    cost: float  # the mean over the rules, against each one's clean score
    broken: int
    rules: int


class AuditSummary(Record):
    command: Literal["audit"] = "audit"
    metric: str = "accuracy"  # what rules are ranked by
    recommended: str | None  # the best rule that needs no trusted data
    tied: list[str]
    recommended_with_trusted_data: str | None  # the best of all
    tied_with_trusted_data: list[str]
    baseline: float  # FedAvg with no attack
    baseline_needed: float  # to count as having learned
    clients: int
    attackers: int
    f: int
    seeds: int
    deploy: str | None = None  # the Python that puts `recommended` to work on Flower
    picked_rate: float | None = None  # if the spec gave none
    tuned: dict[str, Table] | None = None  # what was changed for each rule
    ranking: list[Standing]
    attack_ranking: list[AttackStanding] = []  # noqa: RUF012
    cells: list[AuditCell]


class SweepRow(Average):
    settings: dict[str, Any]
    class_accuracy: dict[str, float | None]
    client_accuracy: dict[str, float | None]  # empty beyond 100 clients


class SweepSummary(Record):
    command: Literal["sweep"] = "sweep"
    axes: list[list[str]]  # the swept keys; linked ones share a list
    rows: list[SweepRow]


class ClientVerdict(Record):
    id: Id
    verdict: Verdict
    reason: str
    classes: list[str]  # whose labels look wrong, pair by pair
    crossing: float | None  # of its most crossed pair of classes
    offset: float | None  # of its inputs from the median client's, in standard deviations
    influence: float | None  # that the rule gave it, where 1 is an equal share
    auror: bool | None  # whether that baseline would remove it
    fldetector: bool | None = None


class Jump(Record):
    """A relay's training loss just before and after a hand-over."""

    source: Id
    target: Id
    before: float
    after: float


class Rerun(Record):
    last: Id
    validation_accuracy: float | None
    swapped: list[tuple[str, str]]


class Diagnosis(Record):
    command: Literal["diagnose"] = "diagnose"
    clients: list[ClientVerdict]
    classes: list[str] = []  # noqa: RUF012
    accuracy: float | None  # a real federation has none
    accuracy_without_suspects: float | None = None
    jumps: list[Jump]
    reruns: list[Rerun] = []  # noqa: RUF012


class Party(Record):
    """Accuracies are on its own test examples."""

    id: Id
    divergent: bool
    reason: str
    map: str | None
    examples: int
    validation_loss: float | None  # before
    before: float | None
    after: float | None
    tried: dict[str, float | None]  # with each kind of map on all divergent parties, kept or not
    excluded: float | None  # with the divergent parties left out of training
    median: float | None
    krum: float | None
    alone: float | None


class Harmony(Record):
    command: Literal["harmonize"] = "harmonize"
    clients: list[Party]
    reference: list[Id]
    before: float
    after: float


class CertifiedCurve(Record):
    """An ensemble's scores. Each list has an entry for each number of malicious clients, and ends with 0."""

    kind: EnsembleKind
    k: int
    models: int
    accuracy: float  # of the majority, certified or not
    abstained: float
    certified_accuracy: list[float]  # by the method's own theorem
    certified_accuracy_saved: list[float]  # for these very members, whoever the attackers are


class Certification(CertifiedCurve):
    command: Literal["certify"] = "certify"
    clients: int
    inputs: int
    confidence: float
    fixed_votes: int  # members that diverged, or had too few clients for the rule
    attackers: list[Id]  # that the spec let loose in training
    single_model_accuracy: float
    validation: CertifiedCurve | None
    by_models: list[CertifiedCurve]
    by_k: list[CertifiedCurve]


class Node(Record):
    name: str
    replies: int
    dropped: int
    influence: float | None  # its mean share
    turned_down: dict[str, float | None]  # by each shadow rule, as a share of its rounds
    quarantined: str | None  # why


class Incident(Record):
    round: int
    node: str
    problem: str


class Federated(Record):
    """A real federation. Its server has no test set."""

    command: Literal["flower"] = "flower"
    rule: str
    f: int | None
    by_size: bool
    rounds: int
    rounds_planned: int
    rounds_skipped: int
    classes: list[str]
    nodes: list[Node]
    incidents: list[Incident]
    trusted_accuracy: dict[int, float]  # by round


class Measured(Record):
    row: str
    column: str
    ours: float
    spread: float | None  # the standard deviation, where several values were averaged
    published: float | None


class Comparison(Record):
    """A table of a reproduction."""

    name: str
    title: str
    cells: list[Measured]
    is_share: bool
    bad: bool  # a high value is bad
    across: str | None  # what the columns are, if they are numbers


class Check(Record):
    test: str
    measured: float
    holds: bool


class Finding(Record):
    claim: str
    holds: bool  # all of its checks do
    checks: list[Check]


class Reproduction(Record):
    command: Literal["reproduce"] = "reproduce"
    name: str
    title: str
    citation: str
    caveat: str | None
    scale: Scale
    findings: list[Finding]
    untested: list[str]  # claims whose runs were not all made
    tables: list[Comparison]
    reduced: dict[str, list[str]]  # for each part that ran, how it differs from the published settings
    left_out: dict[str, str]  # parts whose data is missing


Summary = Annotated[
    Federated | Reproduction | Outcome | AuditSummary | SweepSummary | Diagnosis | Harmony | Certification,
    Field(discriminator="command"),
]


@dataclass(frozen=True)
class Study:
    spec: Table
    summary: Summary
    runs: list[Run]
