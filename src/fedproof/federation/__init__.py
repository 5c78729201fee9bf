"""Topologies: short loops over the stages of a round."""

from .baselines import Pooled, Solo
from .relay import Relay
from .star import Star
from .topology import Topology

__all__ = ["Pooled", "Relay", "Solo", "Star", "Topology"]
