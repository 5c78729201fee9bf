"""The checks that accuse a client of wrong labels. The thresholds were set on development federations."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedproof.core.records import Evidence
from fedproof.kernels.jit import Array

from .inputs import Difference
from .labels import Finding, crossing, explain, interaction, mostly_swapped
from .peers import quantiles

Check = tuple[Array, Array]  # a pull, and the pairs of classes that are crossed in it

FEWEST_STEPS = 2
_CLEAR = 3.0  # standard errors by which the trusted set must tell two classes apart
_CROSSED, _IF_SHIFTED, _IF_ADAPTIVE, _IN_A_WINDOW, _IF_FAR = 0.2, 0.45, 0.6, 0.8, 0.9
_STANDS_OUT, _FEWEST_TO_STAND_OUT = 4.5, 30  # robust standard deviations, and values to estimate one from
_LOUD, _LOUD_WITH_TWO_CLASSES = 1.1, 3.0  # times the median client's pull
_AT_THE_START = 0.5  # times the pull on an untrained model


class LabelChecks:
    def __init__(self, evidence: Evidence, classes: Sequence[str]) -> None:
        self._evidence, self._classes, self._pull = evidence, classes, evidence["pull"]
        self.clear = evidence["clarity"] > _CLEAR
        steps = np.where(evidence["steps_read"] >= FEWEST_STEPS, evidence["steps_read"], np.nan)
        self._by_step = self._pull / steps[:, :, None, None]
        self._usual = quantiles(np.linalg.norm(self._by_step, axis=(2, 3)), 0.5)[:, 0]
        # Adam scales each weight's step to the same size, which magnifies what a client has least of.
        self._adaptive = bool(quantiles(evidence["imbalance"].reshape(1, -1), 0.25)[0, 0] > 0.02)
        self._standing_out = self._stand_out()

    def finding(self, client: int, difference: Difference | None) -> Finding | None:
        for pull, crossed in self._checks(client, difference):
            if (crossed & self.clear).any():
                return explain(pull, crossed & self.clear, self._classes)
        return None

    def _checks(self, client: int, difference: Difference | None) -> Iterator[Check]:
        if difference and difference.far:  # with two classes nothing is left once the pull is centred
            pull = self._evidence["centred_pull"][client]
            yield pull, (crossing(pull) > _IF_FAR) & (len(self._classes) > 2)
            return
        confusion = self._evidence["confusion"][client]  # of its own model, where it trains for long
        yield confusion / confusion.sum(axis=1, keepdims=True), mostly_swapped(confusion)
        chance = 4 / self._evidence["sizes"][client]  # one odd example counts for more in a small client
        bar = chance + max(_CROSSED, _IF_SHIFTED * bool(difference), _IF_ADAPTIVE * self._adaptive)
        yield from (self._of_two_classes if len(self._classes) == 2 else self._of_many_classes)(client, bar, chance)
        if not difference and chance <= 0.1:
            yield self._pull[1:, client].sum(axis=0), self._standing_out[client]

    def _of_many_classes(self, client: int, bar: float, chance: float) -> Iterator[Check]:
        whole = self._pull[:, client].sum(axis=0)
        yield whole, crossing(whole) > bar
        for pull, usual in zip(self._by_step[:, client], self._usual, strict=True):
            yield pull, (crossing(pull) > _IN_A_WINDOW + chance) & (np.linalg.norm(pull) > _LOUD * usual)

    def _of_two_classes(self, client: int, bar: float, chance: float) -> Iterator[Check]:
        """A site whose cases are merely harder also pulls against a good model, but gently."""
        windows, untrained = self._by_step[:, client], self._evidence.get("first_pull", np.inf)
        force = interaction(windows).max(axis=(1, 2))
        telling = max(force[0], self._usual[0]) > _AT_THE_START * untrained  # a hard pull, or a model that is still bad
        if "arrival_loss" not in self._evidence and telling:  # a relay's is good by the time the second client gets it
            yield windows[0], crossing(windows[0]) > bar
        least = np.maximum(_LOUD_WITH_TWO_CLASSES * self._usual, untrained)
        loud = windows[(force > least) & (crossing(windows).max(axis=(1, 2)) > bar)]
        if len(loud) >= 2:
            yield loud[-1], crossing(loud[-1]) > bar

    def _stand_out(self) -> Array:
        """Pairs that are crossed a little, but far beyond the other clients'. This finds one-way flips.

        The first window is left out, since honest clients' errors are still large in it.
        """
        late, steps = self._pull[1:].sum(axis=0), self._evidence["steps_read"][1:].sum(axis=0)
        found, read, pairs = np.zeros(late.shape, bool), steps >= FEWEST_STEPS, np.triu_indices(len(self._classes), 1)
        if read.sum() >= 3 and read.sum() * len(pairs[0]) >= _FEWEST_TO_STAND_OUT and not self._adaptive:
            crossed = interaction(late[read] / steps[read, None, None])
            excess = crossed - np.median(crossed, axis=0)
            deviation = 1.48 * np.median(np.abs(excess[:, *pairs]))
            found[read] = (excess > _STANDS_OUT * deviation) & (crossing(late[read], caution=1, credit=1) > 0.3)
        return found
