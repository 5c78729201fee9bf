"""The stage between sending and receiving."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fedproof.attacks.network import NetworkAttack, Tap
from fedproof.core.state import Stateful
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array
from fedproof.training.layout import Weights


@dataclass(frozen=True)
class Wiretap(Stateful):
    kept = ("tap",)

    attack: NetworkAttack
    reach: Array
    tap: Tap


@dataclass(frozen=True)
class Network(Stateful):
    kept = ("wiretaps",)

    wiretaps: Sequence[Wiretap]

    def passes(self, model: Weights, ids: Array, number: int) -> tuple[Array, Array]:
        """Masks of the clients that the model reaches, and of those whose update would get back."""
        down, up = np.ones((2, len(ids)), bool)
        for wiretap in self.wiretaps:
            blocked = wiretap.tap.blocks(model, number)
            if wiretap.attack.is_active(number):
                (down if wiretap.attack.blocks_the_model else up)[np.isin(ids, blocked) & wiretap.reach[ids]] = False
        return down, down & up

    def eavesdrop(self, model: Weights, updates: Updates) -> None:
        for wiretap in self.wiretaps:
            if len(heard := np.flatnonzero(wiretap.reach[updates.ids])):
                wiretap.tap.overhear(
                    model, updates.ids[heard], updates.take(heard) if wiretap.attack.reads_updates else None
                )

    def substitutes(self, updates: Updates, number: int) -> dict[int, Tensor]:
        """What is delivered in place of some of these updates, by row."""
        found = [wiretap.tap.substitutes(updates, wiretap.attack.is_active(number)) for wiretap in self.wiretaps]
        return {row: vector for swaps in found for row, vector in swaps.items()}
