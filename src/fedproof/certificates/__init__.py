"""Ensembles whose vote provably survives some malicious clients, whatever those send."""

from .ensemble import Ballot, Ensemble
from .plan import Certify

__all__ = ["Ballot", "Certify", "Ensemble"]
