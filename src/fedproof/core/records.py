"""What is stored about a run. A change here must keep old results folders readable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from fedproof.kernels.jit import Array

Id = int | str  # a client's number, or its own name
Status = Literal["finished", "diverged", "not applicable", "failed"]

Knowledge = Literal["partial", "full", "network"]
EnsembleKind = Literal["sampled", "exact", "groups"]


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


class Prediction(Record):
    """An ensemble's label and the malicious clients that it survives. All are None if it abstains."""

    label: str | None
    certified: int | None
    certified_saved: int | None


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
