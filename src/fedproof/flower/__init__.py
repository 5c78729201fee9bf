"""Guarding a real federation on Flower, with the same rules as the simulator."""

from fedproof.core.errors import extra

with extra("flower"):
    from .rehearsal import attack_mod, poisoned
    from .relay import RelayStrategy
    from .strategy import RobustStrategy

__all__ = ["RelayStrategy", "RobustStrategy", "attack_mod", "poisoned"]
