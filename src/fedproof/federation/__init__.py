"""Topologies: short loops over the stages of a round."""

from .baselines import Pooled, Solo
from .gossip import Gossip
from .relay import Relay
from .selection import Selection, UpSampling
from .star import Star
from .topology import Topology

__all__ = ["Gossip", "Pooled", "Relay", "Selection", "Solo", "Star", "Topology", "UpSampling"]
