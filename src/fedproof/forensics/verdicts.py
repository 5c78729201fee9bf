"""From a run's evidence to a verdict on each client. The thresholds were set on development federations."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fedproof.core.records import ClientVerdict, Evidence, Id, Verdict
from fedproof.kernels.jit import Array

from . import labels

_CROSSED, _CROSSED_IF_SHIFTED, _CROSSED_IN_A_WINDOW, _CROSSED_IF_FAR = 0.2, 0.45, 0.8, 0.9
_CLEAR = 3.0  # standard errors by which the trusted set must tell two classes apart
_FEWEST_STEPS, _FEWEST_EXAMPLES = 2, 10
_TOO_LONG = 20  # times the median norm
_FAR = 0.7  # standard deviations of offset, beyond which the server's idea of a class no longer applies


def judge(evidence: Evidence, ids: Sequence[Id], classes: Sequence[str]) -> list[ClientVerdict]:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # what was never seen is NaN
        case = _Case(evidence, len(ids), classes)
        return [case.verdict(number, client) for number, client in enumerate(ids)]


class _Case:
    def __init__(self, evidence: Evidence, clients: int, classes: Sequence[str]) -> None:
        self._evidence, self._clients, self._classes = evidence, clients, classes
        self._sent, self._dropped = (
            self._total(evidence["arrived"]),
            self._total(evidence["arrived"] & ~evidence["passed"]),
        )
        self._influence = self._total(evidence["influence"]) / np.maximum(self._sent, 1) / evidence["influence"].mean()

    def verdict(self, number: int, client: Id) -> ClientVerdict:
        verdict, reason, classes = self._decide(number)
        auror = _known(self._evidence.get("auror"), number)
        return ClientVerdict(
            id=client,
            verdict=verdict,
            reason=reason,
            classes=classes,
            crossing=_known(self._crossings.max(axis=(1, 2)) if "pull" in self._evidence else None, number),
            offset=_known(self._evidence.get("offset"), number),
            influence=_known(self._influence, number) if self._sent[number] else None,
            auror=None if auror is None else auror > 0.5,
        )

    def _decide(self, number: int) -> tuple[Verdict, str, list[str]]:
        if forgery := self._forgery(number):
            return "suspect", forgery, []
        doubt, (difference, far) = self._doubt(number), self._difference(number)
        if not doubt and (finding := self._wrong_labels(number, bool(difference), far)):
            return "suspect", finding.reason, finding.classes
        if not difference and self._lengths[number] > _TOO_LONG:
            return "suspect", f"its updates are about {self._lengths[number]:,.0f} times as long as the others'", []
        if doubt:
            return "unknown", doubt, []
        if difference:
            return "different", difference, []
        if not self._clear[~np.eye(len(self._classes), dtype=bool)].mean() >= 0.5:
            return "unknown", "the trusted set can't tell the classes apart well enough to check its labels", []
        return "ok", "its updates fit honestly labelled data like the others'", []

    def _forgery(self, number: int) -> str | None:
        """Signs that the updates did not come from training at all."""
        sent = int(self._sent[number])
        if self._failed_alone[number]:
            return f"{int(self._dropped[number])} of its {sent} updates were not finite"
        if self._imbalanced[number]:
            return "its updates look crafted: no labelled data could produce them"
        if self._copied[number] > max(2, sent / 2):
            return "it sends the same updates as another client"
        return None

    def _doubt(self, number: int) -> str | None:
        if not self._sent[number]:
            return "no update from it arrived"
        if "pull" not in self._evidence:
            return "its labels can't be read: that needs a final linear layer and two trusted examples for each class"
        if self._evidence["steps_read"][:, number].sum() < _FEWEST_STEPS or not self._evidence["pull"][:, number].any():
            return "too few of its updates could be read; that needs more rounds, and a model that has not diverged"
        if self._evidence["sizes"][number] < _FEWEST_EXAMPLES:
            return f"it has too few examples to judge by ({self._evidence['sizes'][number]})"
        return None

    def _difference(self, number: int) -> tuple[str | None, bool]:
        """How its inputs differ, and whether by so much that its labels are hard to check."""
        if "offset" not in self._evidence or not np.isfinite(offset := self._evidence["offset"][number]):
            return None, False
        share, gain, distance = (self._evidence[name][number] for name in ("offset_share", "gain", "distance"))
        usual_offset, usual_log_gain, usual_distance = self._usual
        far = (abs(offset) > _FAR and share > 0.4) or distance > 16 * usual_distance
        moved = abs(offset) > min(_FAR, max(6 * usual_offset, 3 * self._evidence["offset_noise"][0], 0.01))
        if moved and share > 0.05:
            found = (
                f"its inputs sit {abs(offset):.2g} standard deviations {'above' if offset > 0 else 'below'} the others'"
            )
        elif abs(np.log(gain)) > max(np.log(1.4), 7 * usual_log_gain):
            found = f"its inputs are about {gain:.2g} times as large as the others'"
        elif moved or distance > max(3.5 * usual_distance, 1):
            found = "its inputs vary in ways that the others' do not"
        else:
            return None, False
        return f"{found}{', too far off for a close check of its labels' if far else '; its labels look right'}", far

    def _wrong_labels(self, number: int, shifted: bool, far: bool) -> labels.Finding | None:
        windows = self._evidence["pull"][:, number]
        if far:  # with two classes nothing is left once the pull is centred
            pull = self._evidence["centred_pull"][number]
            trials = [(pull, (labels.crossing(pull) > _CROSSED_IF_FAR) & (len(self._classes) > 2))]
        else:
            chance = 4 / self._evidence["sizes"][number]  # one odd example counts for more in a small client
            trials = [
                (windows.sum(axis=0), self._crossings[number] > (_CROSSED_IF_SHIFTED if shifted else _CROSSED) + chance)
            ]
            trials += [] if shifted or chance > 0.1 else [(windows[1:].sum(axis=0), self._standing_out[number])]
            trials += [
                (pull, labels.crossing(pull) > _CROSSED_IN_A_WINDOW + chance) for pull in windows[self._loud[:, number]]
            ]
        confusion = self._evidence["confusion"][number]  # of its own model, where it trains for long
        mostly = confusion > confusion.sum(axis=1, keepdims=True) / 2
        np.fill_diagonal(mostly, False)
        trials.insert(0, (confusion / confusion.sum(axis=1, keepdims=True), mostly & mostly.T & (not far)))
        for pull, crossed in trials:
            if (crossed & self._clear).any():
                return labels.explain(pull, crossed & self._clear, self._classes)
        return None

    @cached_property
    def _clear(self) -> Array:
        return self._evidence["clarity"] > _CLEAR

    @cached_property
    def _crossings(self) -> Array:
        return labels.crossing(self._evidence["pull"].sum(axis=0))

    @cached_property
    def _standing_out(self) -> Array:
        """After the first window, when honest clients' errors have become small."""
        late, steps = self._evidence["pull"][1:].sum(axis=0), self._evidence["steps_read"][1:].sum(axis=0)
        found, read = np.zeros(late.shape, bool), steps >= _FEWEST_STEPS
        if read.sum() >= 3:
            found[read] = labels.standing_out(late[read] / steps[read, None, None])
        return found

    @cached_property
    def _loud(self) -> Array:
        """The windows in which a client pulls harder than the median one."""
        steps = self._evidence["steps_read"]
        strengths = np.linalg.norm(self._evidence["pull"], axis=(2, 3)) / np.where(
            steps >= _FEWEST_STEPS, steps, np.nan
        )
        return strengths > (2 if len(self._classes) == 2 else 1.1) * _quantiles(strengths, 0.5)

    @cached_property
    def _usual(self) -> Array:
        sizes = np.abs([self._evidence["offset"], np.log(self._evidence["gain"]), self._evidence["distance"]])
        return _quantiles(sizes, 0.5)[:, 0]

    @cached_property
    def _lengths(self) -> Array:
        """Each client's typical norm over the round's median, allowing for the extra steps of a large client."""
        norms, sizes = np.where(self._evidence["passed"], self._evidence["norms"], np.nan), self._evidence["sizes"]
        ratios = np.log(np.maximum(norms, 1e-30) / np.maximum(_quantiles(norms, 0.5), 1e-30))
        means = self._total(np.nan_to_num(ratios, posinf=0)) / np.maximum(self._total(np.isfinite(ratios)), 1)
        return np.exp(means) / np.maximum(1, sizes / np.median(sizes))

    @cached_property
    def _failed_alone(self) -> Array:
        """Once the model itself has diverged, honest updates overflow too."""
        passed, norms = self._evidence["passed"], self._evidence["norms"]
        sane = (np.where(passed, norms, np.inf).min(axis=1, keepdims=True) < 1e6) | ~self._evidence["arrived"].any(
            axis=1, keepdims=True
        )
        return self._total(self._evidence["arrived"] & ~passed & np.logical_and.accumulate(sane)) > 0

    @cached_property
    def _imbalanced(self) -> Array:
        """Adam, or a layer after the last linear one, unbalances everybody's updates, so peers set the scale."""
        if "imbalance" not in self._evidence:
            return np.zeros(self._clients, bool)
        imbalance = self._evidence["imbalance"]
        return (imbalance > np.maximum(0.02, 20 * _quantiles(imbalance, 0.25))).any(axis=0)

    @cached_property
    def _copied(self) -> Array:
        norms = self._evidence["norms"]
        order = norms.argsort(axis=1)
        ordered, twins = np.take_along_axis(norms, order, axis=1), np.zeros(norms.shape, bool)
        equal = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] > 0) & np.isfinite(ordered[:, 1:])
        np.put_along_axis(twins, order, np.pad(equal, [(0, 0), (0, 1)]) | np.pad(equal, [(0, 0), (1, 0)]), axis=1)
        return self._total(twins & (twins.mean(axis=1, keepdims=True) < 0.5))

    def _total(self, values: Array | int) -> Array:
        ids = self._evidence["ids"]
        return np.bincount(ids.ravel(), np.broadcast_to(values, ids.shape).ravel(), self._clients)


def _quantiles(table: Array, level: float) -> Array:
    """Of each row's known values, as a column."""
    return np.array([[np.quantile(known, level) if len(known := row[np.isfinite(row)]) else np.nan] for row in table])


def _known(values: Array | None, number: int) -> float | None:
    return None if values is None or not np.isfinite(values[number]) else float(values[number])
