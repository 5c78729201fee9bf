"""The spec."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo

from fedproof.certificates import Certify
from fedproof.core.settings import Count, OneOrMore, Settings
from fedproof.data import Data, Dirichlet, Holdout, Partition, Shift
from fedproof.data.clients import ClientList
from fedproof.federation import Selection, Star, Topology
from fedproof.federation.selection import Uniform
from fedproof.forensics import Alignment
from fedproof.models import MLP, Model
from fedproof.rules import Mean, Pipeline, PreAggregator
from fedproof.rules.base import Stage
from fedproof.rules.pipeline import stages_of
from fedproof.training import Training
from fedproof.training.evaluation import Evaluation

from .audit_plan import Attacks, Audit


def _stages(value: Any, info: ValidationInfo) -> tuple[Stage, ...]:
    stages = stages_of(value)
    relayed = getattr(info.data.get("topology"), "one_at_a_time", False)
    if relayed and stages and isinstance(stages[-1], PreAggregator):  # a lone update needs no rule after it
        stages = [*stages, Mean()]
    return Pipeline(*stages).stages


Stages = Annotated[tuple[Stage, ...], BeforeValidator(_stages)]


class Experiment(Settings):
    """A whole spec. In Python, components may also be given as objects."""

    data: Annotated[Data, BeforeValidator(Data.resolve)]
    """The data set."""
    model: Annotated[Model, BeforeValidator(Model.resolve)] = MLP()
    """The model."""
    seed: Annotated[int, Field(ge=0, lt=2**62)] = 0
    """Every random draw follows from this."""
    rounds: Annotated[Count, Field(le=10**7)] = 200
    """Rounds of training."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to compute. "auto" takes a GPU if there is one."""
    partition: Annotated[Partition, BeforeValidator(Partition.resolve)] | None = None
    """How examples are divided among clients. Left out: by the data's own sites, or else iid."""
    shifts: Annotated[tuple[Annotated[Shift, BeforeValidator(Shift.resolve)], ...], OneOrMore] = ()
    """Honest differences between clients."""
    align: Annotated[tuple[Annotated[Alignment, BeforeValidator(Alignment.resolve)], ...], OneOrMore] = ()
    """Maps that bring some clients' inputs in line with the others'. `harmonize` chooses them."""
    exclude: ClientList = ()
    """Clients that take no part."""
    holdout: Holdout = Holdout()
    """The trusted and validation sets."""
    training: Training = Training()
    """What a client does in a round."""
    topology: Annotated[Topology, BeforeValidator(Topology.resolve)] = Star()
    """Who trains when, and the server's step."""
    selection: Annotated[Selection, BeforeValidator(Selection.resolve)] = Uniform()
    """Whom the server asks."""
    evaluation: Evaluation = Evaluation()
    """When the model is scored."""
    rule: Stages = (Mean(),)
    """The defence: a rule, or a list of pre-aggregators and then a rule."""
    attacks: Attacks = ()
    """None, one or several attacks."""
    audit: Audit | None = None
    """What `audit` compares."""
    certify: Certify | None = None
    """The ensemble that `certify` trains."""
    sweep: Mapping[str, Any] | None = None
    """What `sweep` varies: dotted keys, each with a list of values."""

    @classmethod
    def keys_further_in(cls, key: str) -> list[str]:
        tables = {
            "training": Training,
            "partition": Dirichlet,
            "topology": Star,
            "audit": Audit,
            "holdout": Holdout,
            "certify": Certify,
        }
        return [f"{name}.{key}" for name, table in tables.items() if key in table.model_fields]  # type: ignore[attr-defined]

    def table(self, defaults: bool = True) -> dict[str, Any]:
        table = super().table(defaults)
        if len(table.get("rule", ())) == 1:
            table["rule"] = table["rule"][0]
        if "rules" in table.get("audit", ()):
            table["audit"]["rules"] = [stages[0] if len(stages) == 1 else stages for stages in table["audit"]["rules"]]
        return table

    def alone(self) -> "Experiment":
        """Without the tables that only studies read."""
        return self.but(audit=None, certify=None, sweep=None)
