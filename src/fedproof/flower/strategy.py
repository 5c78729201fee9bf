"""A drop-in for Flower's FedAvg."""

import inspect
import time
from collections.abc import Callable, Iterable
from logging import ERROR, INFO
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NoReturn

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result
from flwr.serverapp.strategy.strategy_utils import sample_nodes

from fedproof.core.errors import CantWrite, InputError, describe
from fedproof.core.state import Unsavable, to_bytes
from fedproof.runs.spec import storable

from .arrays import Model
from .guard import Guard
from .journal import LiveFolder
from .replies import SECURE_AGGREGATION, Replies, has_finite_metrics, median_metrics
from .settings import Deployment

Summed = Callable[[list[RecordDict], str], MetricRecord]

_FLOWERS = inspect.signature(FedAvg).parameters.keys()


class RobustStrategy(FedAvg):
    """Aggregates by a robust rule, believes nothing that a node says, and keeps a results folder.

    It takes FedAvg's keywords and those of `fedproof.flower.settings.Deployment`. With `out`, a restarted server goes
    on from that folder. Left out, each start gets a new one under results/. With False, nothing is written.
    """

    def __init__(
        self, rule: Any = "robust", *, out: str | PathLike[str] | Literal[False] | None = None, **keywords: Any
    ) -> None:
        super().__init__(**{key: value for key, value in keywords.items() if key in _FLOWERS})
        self.settings = Deployment(rule=rule, **{key: value for key, value in keywords.items() if key not in _FLOWERS})
        self.min_train_nodes = max(self.min_train_nodes, self.settings.fewest_nodes)
        if not isinstance(out, str | PathLike | None) and out is not False:
            raise InputError("should be a folder, or False for none", "out")
        if self.settings.selection.name != "uniform" and self.fraction_train >= 1:
            raise InputError("would have no effect, since every node is asked; lower fraction_train", "selection")
        self._own_sums: dict[bool, Summed | None] = {
            True: keywords.get("train_metrics_aggr_fn"), False: keywords.get("evaluate_metrics_aggr_fn")
        }  # fmt: skip
        self._out, self._offset = out, 0
        self._folder: LiveFolder | None = None
        self._guard, self._asked = Guard(self.settings), list[int]()
        self._model: Model | None = None

    def summary(self) -> None:
        log(INFO, "\t├──> Rule: %s", self.settings.defence.caption())
        counting = "by the sizes that the operator declared" if self.settings.counts_by_size else "equally"
        log(INFO, "\t├──> Nodes count %s. What they claim is ignored, and metrics are medians.", counting)
        if self._folder:
            log(INFO, "\t├──> Results: %s", self._folder.path.resolve())
        log(
            INFO,
            "\t└──> Share of nodes asked: %.2f to train, %.2f to evaluate",
            self.fraction_train,
            self.fraction_evaluate,
        )

    def start(
        self, grid: Grid, initial_arrays: ArrayRecord, num_rounds: int = 3, timeout: float = 3600,
        train_config: ConfigRecord | None = None, evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:  # fmt: skip
        """As in Flower. Rounds that the results folder already holds count towards `num_rounds`."""
        self._guard, self._model, self._folder = (
            Guard(self.settings),
            Model.of(initial_arrays, self.settings.model),
            None,
        )
        self._guard.rounds = num_rounds
        self._resume()
        offset = self._offset = self._guard.done
        evaluate = (lambda number, arrays: evaluate_fn(number + offset, arrays)) if evaluate_fn else None
        result = super().start(
            grid, self._model.record(), max(0, num_rounds - offset), timeout, train_config, evaluate_config, evaluate
        )
        for history in (
            result.train_metrics_clientapp,
            result.evaluate_metrics_clientapp,
            result.evaluate_metrics_serverapp,
        ):
            shifted = {number + offset: metrics for number, metrics in history.items()}
            history.clear()
            history.update(shifted)
        result.arrays = self._model.record()
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._model, self._asked = Model.of(arrays, self.settings.model), []
        if self.fraction_train:
            online = self._online(grid)
            count = max(int(len(online) * self.fraction_train), self.min_train_nodes)
            self._asked = self._guard.choose(online, count, self._model, server_round + self._offset)
        return self._messages(self._asked, arrays, config, server_round + self._offset)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        if self._model is None:
            raise InputError("call configure_train first, since an update is a reply minus the model that was sent")
        number = server_round + self._offset
        changed, sound = self._guard.step(self._model, self._asked, Replies.of(replies, self._asked), number)
        self._model = changed or self._model
        self._keep_updates(number)
        self._finish_round(number)
        return changed.record() if changed else None, self._metrics(sound, training=True)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = list(super().configure_evaluate(server_round + self._offset, arrays, config, grid))
        self._enrol(grid, drawn := [message.metadata.dst_node_id for message in messages])
        self._asked = self._guard.roster.admitted(drawn)
        return [message for message in messages if message.metadata.dst_node_id in self._asked]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        sorted_out = Replies.of(replies, self._asked)
        problems = sorted_out.absent | sorted_out.spoilt
        self._guard.note(server_round + self._offset, {node: f"in evaluation, {why}" for node, why in problems.items()})
        return self._metrics(sorted_out.contents, training=False)

    def initialize_parameters(self, *_: Any, **__: Any) -> NoReturn:
        """Flower's secure aggregation drives a strategy through this older interface."""
        raise InputError(f"this strategy runs through start(), and not in a workflow: {SECURE_AGGREGATION}")

    configure_fit = initialize_parameters

    def _online(self, grid: Grid) -> list[int]:
        """It waits for enough nodes, as FedAvg does."""
        self._enrol(grid, online := sample_nodes(grid, self.min_available_nodes, self.min_train_nodes)[1])
        self._guard.roster.readmit(online)
        return online

    def _enrol(self, grid: Grid, nodes: list[int]) -> None:
        registered = {node.node_id: node.name for node in grid.get_nodes()}
        self._guard.roster.enrol({node: registered.get(node, "") for node in nodes})

    def _messages(
        self, nodes: list[int], arrays: ArrayRecord, config: ConfigRecord, number: int, ttl: float | None = None
    ) -> list[Message]:
        config["server-round"] = number
        content = RecordDict({self.arrayrecord_key: arrays, self.configrecord_key: config})
        return [Message(content, node, MessageType.TRAIN, ttl=ttl) for node in nodes]

    def _metrics(self, contents: dict[int, RecordDict], training: bool) -> MetricRecord | None:
        """A function of the user's gets the declared sizes in place of the claimed ones."""
        if (own := self._own_sums[training]) and (
            contents := {n: c for n, c in contents.items() if has_finite_metrics(c)}
        ):
            for node, content in contents.items():
                for record in content.metric_records.values():
                    record[self.weighted_by_key] = self._guard.roster.size_of(node)
            try:
                return own(list(contents.values()), self.weighted_by_key)
            except Exception as error:
                log(ERROR, "The function that aggregates metrics failed on these replies (%s).", describe(error))
                return None
        return median_metrics(list(contents.values()), self.weighted_by_key)

    def _resume(self) -> None:
        assert self._model
        if (folder := self._claimed()) is None or (stored := folder.stored()) is None:
            return
        if stored["setup"] != self._setup():
            was = stored["setup"][0]
            raise InputError(
                f"{folder.path} holds a federation of another model or rule ({was}); choose another folder", "out"
            )
        self._guard.restore(stored["guard"])
        self._model = self._model.with_arrays(stored["arrays"])
        log(INFO, "Going on after round %d, from %s.", self._guard.done, folder.path)

    def _claimed(self) -> LiveFolder | None:
        if self._folder is None and self._out is not False:
            fresh = Path("results", time.strftime("flower-%Y%m%d-%H%M%S-") + f"{time.time_ns() % 10**9:09}"[:4])
            self._folder = LiveFolder(fresh if not self._out else Path(self._out))
        return self._folder

    def _setup(self) -> list[Any]:
        assert self._model
        rules = [type(self).__name__] + [
            each.caption(without=("f",)) for each in (self.settings.defence, *self.settings.shadows)
        ]
        return [
            ", ".join(rules),
            [(name, values.shape, str(values.dtype)) for name, values in self._model.arrays.items()],
        ]

    def _keep_updates(self, number: int) -> None:
        if (updates := self._guard.last_updates) and (folder := self._claimed()):
            folder.keep_updates(number, dict(zip(map(str, updates.ids), updates.matrix.numpy(), strict=True)))

    def _finish_round(self, number: int) -> None:
        assert self._model
        guard = self._guard
        guard.finish_round(self._model, number)
        if not (folder := self._claimed()):
            return
        spec = storable({key: value for key, value in self.settings.table().items() if key not in ("names", "sizes")})
        try:
            state = to_bytes({"setup": self._setup(), "guard": guard.state(), "arrays": self._model.arrays})
            folder.write(state, spec, guard.summary(), guard.evidence(), self._model.arrays, number >= guard.rounds)
        except (CantWrite, Unsavable) as error:
            log(ERROR, "Round %d is not saved, and training goes on: %s", number, error)
