"""One model that visits remote nodes in turn."""

from collections.abc import Iterable, Sequence
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid

from fedproof.core.errors import InputError
from fedproof.rules import Clip, Mean

from .arrays import Model
from .replies import Replies
from .strategy import RobustStrategy


class RelayStrategy(RobustStrategy):
    """A round is one visit to each node. One that fails, or takes longer than `patience` seconds, is skipped.

    `order` lists names or ids, and nodes that it lacks come last. `clip` bounds the length of each visit's change.
    """

    def __init__(
        self, *, order: Sequence[int | str] = (), patience: float = 600, clip: float | None = None, **keywords: Any
    ) -> None:
        if refused := keywords.keys() & {"rule", "f", "shadow", "selection", "fraction_train"}:
            raise InputError(
                "a relay has one update at a time and visits every node; its only defence is `clip`", min(refused)
            )
        if not patience > 0:
            raise InputError("should be a number of seconds above 0", "patience")
        super().__init__([Mean()] if clip is None else [Clip(norm=clip), Mean()], **keywords)
        self._order, self._patience, self._visited = list(map(str, order)), patience, dict[int, RecordDict]()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Each visit needs the last one's reply, so they all take place here, and Flower's loop has nothing to send."""
        guard, number, self._visited = self._guard, server_round + self._offset, {}
        self._model = Model.of(arrays, self.settings.model)

        def turn(node: int) -> int:
            return next(
                (i for i, each in enumerate(self._order) if each in (str(node), guard.roster.name_of(node))),
                len(self._order),
            )

        for node in sorted(guard.roster.admitted(self._online(grid)), key=turn):
            messages = self._messages([node], self._model.record(), config, number, ttl=self._patience)
            replies = Replies.of(grid.send_and_receive(messages, timeout=self._patience), [node])
            changed, sound = guard.step(self._model, [node], replies, number)
            self._model, self._visited = changed or self._model, self._visited | sound
            self._keep_updates(number)
        return []

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        assert self._model
        self._finish_round(server_round + self._offset)
        return self._model.record(), self._metrics(self._visited, training=True)
