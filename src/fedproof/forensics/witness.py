"""Boiling a run's updates down to a few numbers for each client. docs/diagnose.md explains them.

A linear layer's update is a sum over a client's examples of (error x input). In the last layer the error says
which label an example had, so the update shows what the examples with each label look like. In the first
layer, dividing by the bias's update leaves a weighted mean of the client's inputs.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from fedproof.core.records import Evidence
from fedproof.core.state import Stateful
from fedproof.core.updates import Updates
from fedproof.data import Examples
from fedproof.training.layout import Layout, Weights

from . import auror, inputs, labels
from .ends import Ends
from .fldetector import FLDetector

WINDOWS = 5  # stretches of the run that are kept apart, since an attack may fill only one
_SIGHTINGS = 40  # of each client, beyond which rounds are skipped
_TRUSTED, _MAX_VALUES = 300, 30_000_000
_WRECKED = 10.0  # a trusted loss at which honest updates stop looking honest
_LONG = 100  # steps, after which a client's own model says more than the one that it was sent


class Witness(Stateful):
    """It is given what the server sent and received, and its trusted set. It knows nothing else."""

    kept = ("_sums", "_opened", "_comparable", "_auror", "_fldetector")

    def __init__(
        self,
        module: nn.Module,
        layout: Layout,
        trusted: Examples,
        classes: int,
        clients: int,
        rounds: int,
        n: int,
        baselines: bool = True,
    ) -> None:
        """The `baselines` hold parts of single updates, which a real server should not keep."""
        self._rounds, self._stride = rounds, max(1, rounds * n // clients // _SIGHTINGS)
        self._labels = torch.eye(classes, dtype=torch.float64)[trusted.y[:_TRUSTED].cpu()]
        self._sums: dict[str, Tensor] = {}
        self._first = self._last = None
        self._auror = auror.Auror(0, 1)
        self._fldetector = FLDetector(clients * baselines, rounds)
        self._opened, self._comparable, self._baselines = False, True, baselines
        if len(trusted) < 2 * classes:
            return
        self._ends = Ends(module, layout, trusted.x[:_TRUSTED], classes)
        if (last := self._ends.last) and clients * max(WINDOWS * classes**2, auror.COLUMNS) <= _MAX_VALUES:
            self._last, self._auror = last, auror.Auror(clients * baselines, last.as_classes(last.columns).numel())
            self._start((WINDOWS, clients), "imbalance", "weighed", "steps_read")
            self._start((WINDOWS, clients, classes, classes), "pull")
            self._start((clients, classes), "drift", "bias", "bias_squares")
            self._start((clients, classes, classes), "confusion")
            self._start((classes, classes), "clarity")
        if (first := self._ends.first) and first.biased and clients * first.columns.shape[1] <= _MAX_VALUES:
            self._first = first
            self._start((clients, first.columns.shape[1]), "inputs")
            self._start((clients,), "inputs_read")

    def observe(self, number: int, sent: Weights, updates: Updates, rate: float, steps: int) -> None:
        """`updates` have passed screening."""
        self._fldetector.observe(number, sent.parameters, updates)
        if number > auror.ROUNDS and number % self._stride:
            return
        ids, window = (
            torch.as_tensor(updates.ids, dtype=torch.int64),
            min((number - 1) * WINDOWS // self._rounds, WINDOWS - 1),
        )
        # A relay's first client starts from random weights, which makes its update unlike any other's.
        opening, self._opened = not self._opened and updates.n == 1, True
        if self._first and not opening:
            self._read_inputs(ids, updates.columns(self._first.columns).double().cpu())
        if self._last:
            rows = self._last.as_classes(updates.columns(self._last.columns).double().cpu())
            if number <= auror.ROUNDS and self._baselines:
                self._auror.add(ids, rows.flatten(1) / (rate * steps))
            self._weigh(window, ids, rows, self._last.as_classes(sent.parameters[self._last.columns].double().cpu()))
            features, scores = self._ends.features(sent)
            if not cross_entropy(scores.double().cpu(), self._labels) < _WRECKED:
                return
            if steps < _LONG:
                return self._read_labels(window, ids, rows, features, rate, steps)
            self._comparable &= updates.n > 1
            for i, choice in enumerate(np.eye(updates.n)):
                features, scores = self._ends.features(
                    Weights(sent.parameters + updates.weighted_sum(choice), sent.buffers)
                )
                self._read_labels(window, ids[i, None], rows[i, None], features, rate, steps)
                self._sums["confusion"][ids[i]] += self._labels.T @ scores.double().cpu().softmax(dim=1).nan_to_num(0)

    def evidence(self) -> Evidence:
        found = self._sums | {"fldetector": torch.from_numpy(self._fldetector.removed)}
        if self._last:
            # What is left of the pull once anything that follows the bias alone is taken out.
            drift = found.pop("drift") / found.pop("bias_squares").sum(dim=1, keepdim=True).clamp(min=1e-300)
            found["centred_pull"] = found["pull"].sum(dim=0) - drift[:, :, None] * found.pop("bias")[:, None, :]
            found["imbalance"] = found["imbalance"] / found.pop("weighed")
            found["auror"] = self._auror.shares()
        if self._first:
            assert self._ends.inputs is not None
            found |= inputs.compare(found.pop("inputs") / found.pop("inputs_read")[:, None], self._ends.inputs)
        if not self._comparable and "offset" in found:  # long visits to different models leave at most a sharp offset
            blurred = ["gain", "distance"] + ["offset"] * bool(found["offset_noise"] > 0.1)
            found |= {name: found[name] * torch.nan for name in blurred}
        return {name: values.numpy().copy() for name, values in found.items() if values.numel()}

    def _start(self, shape: tuple[int, ...], *names: str) -> None:
        self._sums |= {name: torch.zeros(shape, dtype=torch.float64) for name in names}

    def _read_inputs(self, ids: Tensor, rows: Tensor) -> None:
        squares = rows.square().sum(dim=(1, 2))
        self._sums["inputs"][ids] += ((rows[:, :, -1:].mT @ rows)[:, 0] / squares[:, None]).nan_to_num_(0)
        self._sums["inputs_read"][ids] += squares > 0

    def _weigh(self, window: int, ids: Tensor, rows: Tensor, weights: Tensor) -> None:
        """An example's errors sum to zero over the classes, so honest rows do, up to weight decay and rounding."""
        total, decay = rows.sum(dim=1), normalize(weights.sum(dim=0), dim=0)
        left = (total - (total @ decay)[:, None] * decay).norm(dim=1)
        self._sums["imbalance"][window, ids] += (left / (rows.norm(dim=(1, 2)) + 1e-4 * weights.norm())).nan_to_num_(0)
        self._sums["weighed"][window, ids] += 1

    def _read_labels(self, window: int, ids: Tensor, rows: Tensor, features: Tensor, rate: float, steps: int) -> None:
        last = self._last
        if last is None or not 0 < features.double().var(dim=0).sum() < torch.inf:
            return
        self._sums["steps_read"][window, ids] += steps
        probes, clarity = labels.probes(last.extended(features), self._labels, last.biased)
        pull, bias = (rows @ probes).mT, rows[:, :, -1] * last.biased
        self._sums["pull"][window, ids] += pull
        if "first_pull" not in self._sums:  # random weights may be right by luck, so also ask a model that only guesses
            errors = self._labels - self._labels.mean(dim=0)
            guessing = rate * (errors.T @ last.extended(features) @ probes).norm() / len(errors)
            self._sums["first_pull"] = torch.maximum(pull.norm(dim=(1, 2)).median() / steps, guessing)[None]
        self._sums["drift"][ids] += (pull @ bias[:, :, None])[:, :, 0]
        self._sums["bias"][ids] += bias
        self._sums["bias_squares"][ids] += bias.square()
        self._sums["clarity"] = torch.maximum(self._sums["clarity"], clarity)
