"""What is stored about runs and studies. A change here must keep old results folders readable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from fedproof.kernels.jit import Array

from .settings import Table

Id = int | str  # a client's number, or its own name
Status = Literal["finished", "diverged", "not applicable", "failed"]

Verdict = Literal["ok", "different", "suspect", "unknown"]
Knowledge = Literal["partial", "full", "network"]
EnsembleKind = Literal["sampled", "exact", "groups"]

Scale = Literal["quick", "paper"]

HOLDS_WITHIN = 0.1  # a rule that loses more is broken

# What the server saw. docs/results.md lists the arrays.
Evidence = dict[str, Array]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Point(Record):
    round: int
    accuracy: float
    loss: float | None
    target_accuracy: float | None
    attack_success: float | None


class Identification(Record):
    """How well an eavesdropper finds the holders of its target class."""

    holders: int
    found: list[int]  # after each round, the holders among as many of its first choices
    by_chance: float
    rounds_to_see_all: float  # expected, by the coupon collector's sum


class Robustness(Record):
    """Accuracy when each input may be changed by epsilon. `worst` counts those that survive every attack."""

    worst: float
    pgd: float  # from one random start, as is commonly reported
    masked: bool  # so that `pgd` should not be believed
    clean: float
    fgsm: float
    restarts: float  # of PGD
    margin: float
    transfer: float
    vanishing: float  # the share of rightly classified inputs at which the loss has no gradient
    epsilon: float
    examples: int


class RobustAverage(Record):
    worst: float
    pgd: float
    masked: bool  # with any seed


class Outcome(Record):
    """One run. Scores are on the test set after the last round, unless named otherwise."""

    command: Literal["run"] = "run"
    status: Status
    accuracy: float
    class_accuracy: list[float | None]
    client_accuracy: list[float | None]  # on each one's own test examples; empty beyond 1,000 clients
    target: str | None  # the class that the experiment is about
    target_accuracy: float | None
    attack_success: float | None  # on triggered inputs of other classes
    clean_attack_success: float | None = None  # of the same federation without attacks; `run` measures it
    client_attack_success: list[float | None]  # of each peer's own model
    identification: Identification | None
    robust_accuracy: Robustness | None = None
    metric: str = "accuracy"  # that suits the task
    score: float | None = None  # by that metric
    client_score: list[float | None] = []  # empty beyond 100 clients
    validation_accuracy: float | None
    validation_scores: dict[str, float] = {}  # by the metric's name
    validation_loss: float | None
    client_validation_loss: list[float | None]
    validation_confusion: list[list[int]]
    loss: float | None
    classes: list[str]
    class_totals: list[int]
    confusion: list[list[int]]
    curve: list[Point]
    topology: str
    rule: str
    f: int | None
    clients: int
    names: list[Id] | None  # of the clients, if the data has them
    attackers: list[Id]
    rounds_over_f: int | None
    rounds_skipped: int
    updates_dropped: int  # by screening
    updates_lost: int  # on the network
    islands: int | None  # connected components of a gossip's graph
    device: str
    engine: str
    engine_reason: str

    @property
    def ids(self) -> Sequence[Id]:
        return self.names or range(self.clients)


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
    attack_ranking: list[AttackStanding] = []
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
    classes: list[str] = []
    accuracy: float | None  # a real federation has none
    accuracy_without_suspects: float | None = None
    jumps: list[Jump]
    reruns: list[Rerun] = []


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


class Prediction(Record):
    """An ensemble's label and the malicious clients that it survives. All are None if it abstains."""

    label: str | None
    certified: int | None
    certified_saved: int | None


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
class Run:
    """One run of a study."""

    labels: dict[str, Any]  # what sets it apart from the others, besides the seed
    seed: int
    key: str = ""  # its name in a results folder
    outcome: Outcome | None = None
    reason: str | None = None  # why there is no outcome
    failed: bool = False  # and did not merely not apply
    evidence: Callable[[], Evidence] = field(default=dict, repr=False)  # deferred: it may be large


@dataclass(frozen=True)
class Study:
    spec: Table
    summary: Summary
    runs: list[Run]
