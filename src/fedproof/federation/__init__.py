"""Topologies: short loops over the stages of a round."""

from .star import Star
from .topology import Topology

__all__ = ["Star", "Topology"]
