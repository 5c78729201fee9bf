"""Three ways to compute one function: weights and batches of k models in, k gradients out."""

from .base import Batch, Engine
from .choice import choose_engine

__all__ = ["Batch", "Engine", "choose_engine"]
