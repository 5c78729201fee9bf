"""For each kind of study, what there is to say and show. The terminal, the page and the CSV files all draw on it."""

from fedproof.core.summaries import Study

from .audit import AuditView
from .base import View
from .certification import CertificationView
from .diagnosis import DiagnosisView
from .federated import FederatedView
from .harmony import HarmonyView
from .reproduction import ReproductionView
from .run import RunView
from .sweep import SweepView

_VIEWS: dict[str, type[View]] = {
    "run": RunView, "audit": AuditView, "sweep": SweepView, "diagnose": DiagnosisView, "harmonize": HarmonyView,
    "certify": CertificationView, "flower": FederatedView, "reproduce": ReproductionView,
}  # fmt: skip


def view_of(study: Study) -> View:
    return _VIEWS[study.summary.command](study)
