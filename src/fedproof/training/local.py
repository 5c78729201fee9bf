"""A round of local training: one model out, an update from each client back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fedproof.core.keys import Key
from fedproof.core.state import Stateful
from fedproof.data import Examples, Holdings
from fedproof.kernels import sampling
from fedproof.kernels.devices import has_kernels
from fedproof.kernels.jit import Array, aligned

from .adversarial import Sparring
from .engines import Batch, Engine
from .layout import Weights
from .optimizers import Memory
from .recipe import Training
from .slopes import Objective, mean_cross_entropy


@dataclass(frozen=True)
class Overlay:
    """Inputs and labels that take the place of some training examples' own."""

    examples: Examples
    new_x: Array  # for each training row, its place in `examples`, or -1 if it stays
    new_y: Array

    @classmethod
    def of(cls, clean: Examples, rows: Array, changed: Examples) -> "Overlay":
        """Only what differs is replaced, so that two overlays on one client both take effect."""
        before, places = clean.take(rows), np.full((2, len(clean)), -1)
        for place, differs in zip(
            places, [(before.x != changed.x).flatten(1).any(1), before.y != changed.y], strict=True
        ):
            place[rows] = np.where(differs.cpu(), np.arange(len(rows)), -1)
        return cls(changed, *places)

    def lay_over(self, batch: Examples, rows: Array) -> None:
        for target, source, places in [(batch.x, self.examples.x, self.new_x), (batch.y, self.examples.y, self.new_y)]:
            if len(hits := np.flatnonzero(places[rows] >= 0)):
                target[hits] = source[places[rows[hits]]]


@dataclass(frozen=True)
class Assignment:
    """What a round asks of its clients."""

    model: Weights  # one for all of them, or a row for each
    ids: Array
    steps: Array  # for each of them
    rate: float
    key: Key
    overlays: Sequence[Overlay] = ()
    sparring: Sparring | None = None
    frozen: Mapping[int, Tensor] = field(default_factory=dict)  # by client, the coordinates that it leaves alone


class Trainer(Stateful):
    """Trains clients in groups, a step of the whole group at a time. It holds their optimisers' memories."""

    kept = ("memories",)

    def __init__(
        self, engine: Engine, recipe: Training, examples: Examples, holdings: Holdings,
        objective: Objective = mean_cross_entropy,
    ) -> None:  # fmt: skip
        self.engine, self.recipe, self.examples, self.holdings = engine, recipe, examples, holdings
        self.optimizer, self.objective = recipe.make_optimizer(), objective
        self.memories: dict[int, Memory] = {}
        self._batch = min(recipe.batch, int(holdings.sizes.max()))
        self._out: Weights | None = None

    def train(self, task: Assignment) -> Weights:
        """Each client's model minus the one it received, in memory that the next call reuses."""
        count = len(task.ids)
        if self._out is None or len(self._out.parameters) != count:
            self._out = Weights(_rows_like(task.model.parameters, count), _rows_like(task.model.buffers, count))
        groups = self.engine.groups(count, self._batch, int(task.steps.max()))
        if task.steps.max() == 1:
            self.engine.each(partial(self._take_one_step, task, self._out), groups)
        else:  # dealt out longest first, so that groups finish together and a group's active clients come first
            order = np.argsort(-task.steps, kind="stable")
            hands = [order[first :: len(groups)] for first in range(len(groups))]
            self.engine.each(partial(self._take_steps, task, self._out), hands)
        return self._out

    def train_one(self, model: Weights, key: Key) -> Weights:
        """The model after the first client's round at the recipe's own rate."""
        steps = self.recipe.steps_for(self.holdings.sizes[:1])
        return model + self.train(Assignment(model, np.zeros(1, np.int64), steps, self.recipe.base_rate, key))[0]

    def gather(self, rows: Array, overlays: Sequence[Overlay]) -> Examples:
        """These training examples as their clients have them."""
        examples = _gather(self.examples, rows)
        for overlay in overlays:
            overlay.lay_over(examples, rows)
        return examples

    def _take_one_step(self, task: Assignment, out: Weights, group: slice) -> None:
        """Clients share the received weights and never need their own, which saves most memory traffic."""
        ids, updates = task.ids[group], out[group]
        start = task.model[group] if task.model.is_several else task.model
        models = Weights(torch.atleast_2d(start.parameters), updates.buffers.copy_(start.buffers))
        ((batch, labels),) = self._batches(task, ids, task.steps[group], models)
        if self.optimizer.vectors_kept or self.recipe.weight_decay:
            self._directions(models, batch, labels, self._memories(ids, updates), updates.parameters, None)
            updates.parameters.mul_(-task.rate)
        else:
            self.engine.gradients(models, batch, self.objective(batch, labels, -task.rate), updates.parameters)
        _freeze(updates.parameters, ids, task)
        updates.buffers.sub_(start.buffers)

    def _take_steps(self, task: Assignment, out: Weights, group: Array) -> None:
        ids, places = task.ids[group], torch.as_tensor(group, device=out.parameters.device)
        start = task.model[places] if task.model.is_several else task.model
        local = Weights(*(_rows_like(part, len(ids)).copy_(part) for part in (start.parameters, start.buffers)))
        models, directions = local, _rows_like(start.parameters, len(ids))
        memories = self._memories(ids, local)
        for batch, labels in self._batches(task, ids, task.steps[group], local):
            if (active := batch.models) < len(directions):
                models, directions, memories = local[:active], directions[:active], memories[:active]
            self._directions(models, batch, labels, memories, directions, start)
            _freeze(directions, ids, task)
            models.parameters.add_(directions, alpha=-task.rate)
        out.parameters.index_copy_(0, places, local.parameters.sub_(start.parameters))
        out.buffers.index_copy_(0, places, local.buffers.sub_(start.buffers))

    def _directions(
        self, models: Weights, batch: Batch, labels: Tensor, memories: list[Memory], out: Tensor, start: Weights | None
    ) -> None:
        self.engine.gradients(models, batch, self.objective(batch, labels, 1.0), out)
        if self.recipe.weight_decay:
            out.add_(models.parameters, alpha=self.recipe.weight_decay)
        if self.recipe.proximal and start:
            out.add_(models.parameters - torch.atleast_2d(start.parameters)[: len(out)], alpha=self.recipe.proximal)
        self.optimizer.steer(out, memories)

    def _memories(self, ids: Array, like: Weights) -> list[Memory]:
        kept = self.memories if self.recipe.state == "keep" and self.optimizer.vectors_kept else {}
        for client in ids.tolist():
            if client not in kept:
                kept[client] = self.optimizer.fresh(like.parameters[0])
        return [kept[client] for client in ids.tolist()]

    def _batches(self, task: Assignment, ids: Array, steps: Array, models: Weights) -> Iterator[tuple[Batch, Tensor]]:
        """Adversarial examples are made against `models` as they are when the batch is asked for."""
        starts = np.zeros((steps[0], len(ids) + 1), np.int64)
        rows = np.empty((steps[0], len(ids) * self._batch), np.int64)
        key, held, whole_epochs = np.uint64(task.key.value), self.holdings, self.recipe.epochs is not None
        sampling.deal(key, ids, held.rows, held.edges, steps, self._batch, whole_epochs, starts, rows)
        for step, active in enumerate(np.searchsorted(-steps, -np.arange(steps[0])).tolist()):
            edges = starts[step, : active + 1]
            chosen, augment = rows[step, : edges[-1]], self.recipe.augment
            examples = self.gather(chosen, task.overlays)
            x = augment.apply(examples.x, chosen, task.key.at("augment", step)) if augment else examples.x
            batch = Batch(x, edges, partial(_module_key, task.key, ids, step))
            if task.sparring:
                task.sparring.harden(self.engine, models[:active], batch, examples.y, chosen, task.key.at("pgd", step))
            yield batch, examples.y


def _freeze(changes: Tensor, ids: Array, task: Assignment) -> None:
    for row, client in enumerate(ids[: len(changes)].tolist() if task.frozen else ()):
        if client in task.frozen:
            changes[row, task.frozen[client]] = 0


def _module_key(key: Key, ids: Array, step: int, position: int) -> Key:
    return key.at("module", int(ids[position]), step)


def _gather(examples: Examples, rows: Array) -> Examples:
    if not (has_kernels(examples.x.device) and examples.x.dtype == torch.float32):
        return examples.take(rows)
    source = examples.x.numpy()
    x = aligned(len(rows), *source.shape[1:])
    sampling.gather(source.reshape(len(source), -1), rows, x.reshape(len(rows), -1))
    return Examples(torch.from_numpy(x), torch.from_numpy(examples.y.numpy()[rows]))


def _rows_like(model: Tensor, count: int) -> Tensor:
    if has_kernels(model.device) and model.numel():
        return torch.from_numpy(aligned(count, model.shape[-1]))  # NumPy asks for huge pages, torch does not
    return model.new_empty(count, model.shape[-1])
