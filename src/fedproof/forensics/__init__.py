"""What can be learnt about clients from what a server sees, and aligning those that merely differ."""

from .maps import CORAL, Alignment, LocationScale, Quantile

__all__ = ["CORAL", "Alignment", "LocationScale", "Quantile"]
