"""fedproof shows whether federated learning survives dishonest participants."""

import random
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import attacks, data, federation, forensics, models, rules, training
    from .core.errors import InputError
    from .reproductions.study import reproduce
    from .runs.catalogue import entries as list  # noqa: F401
    from .runs.experiment import Experiment
    from .runs.result import Result, load, report
    from .runs.starter import init
    from .studies.audit import audit
    from .studies.certify import certify
    from .studies.diagnose import diagnose
    from .studies.harmonize import harmonize
    from .studies.robustness import robustness
    from .studies.single import run
    from .studies.sweep import sweep

__version__ = "0.1.0"
__all__ = [
    "Experiment", "InputError", "Result", "attacks", "audit", "certify", "data", "diagnose", "federation",
    "forensics", "harmonize", "init", "load", "models", "report", "reproduce", "robustness", "rules", "run", "sweep",
    "training",
]  # fmt: skip

# Names are imported on first use, so that `fedproof --help` does not wait for torch.
_HOMES = {
    "Experiment": "runs.experiment:Experiment",
    "InputError": "core.errors:InputError",
    "Result": "runs.result:Result",
    "audit": "studies.audit:audit",
    "certify": "studies.certify:certify",
    "diagnose": "studies.diagnose:diagnose",
    "harmonize": "studies.harmonize:harmonize",
    "init": "runs.starter:init",
    "list": "runs.catalogue:entries",
    "load": "runs.result:load",
    "report": "runs.result:report",
    "reproduce": "reproductions.study:reproduce",
    "robustness": "studies.robustness:robustness",
    "run": "studies.single:run",
    "sweep": "studies.sweep:sweep",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        module, attribute = _HOMES[name].split(":")
        state = random.getstate()  # importing rich draws a number, after the caller may have set a seed
        found = getattr(import_module(f".{module}", __name__), attribute)
        random.setstate(state)
        return found
    if name in (*__all__, "flower"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module 'fedproof' has no attribute {name!r}")


def __dir__() -> tuple[str, ...]:
    return (*__all__, "list")
