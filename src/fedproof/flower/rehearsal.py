"""Attacking one's own federation, to see whether its defence holds."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from flwr.app import ConfigRecord, Context, Message
from torch import Tensor, nn

from fedproof.attacks import Attack, AttackerView, DataAttack, InformedAttack, PoisonerView, UpdateAttack
from fedproof.attacks.base import Coalition
from fedproof.attacks.rehearsal import Rehearsal
from fedproof.core.errors import InputError, NotApplicable
from fedproof.core.keys import Key
from fedproof.core.state import from_bytes, to_bytes
from fedproof.core.updates import Updates
from fedproof.data import Examples
from fedproof.data.dataset import Classes, Domain
from fedproof.data.own import arrays_of
from fedproof.rules import Mean, Pipeline
from fedproof.training.layout import Weights

from .arrays import Model
from .replies import only_arrays

Next = Callable[[Message, Context], Message]

_NOTES = "fedproof"
_UNKNOWN: Any = None  # one node knows neither the others' data nor how they train


def attack_mod(attack: Any = None, *, model: nn.Module | None = None) -> Callable[[Message, Context, Next], Message]:
    """A client mod that replaces the node's trained arrays by an attack's.

    Without `attack`, it takes the one that the node's config names under "attack", and other nodes stay honest.
    """
    given = None if attack is None else _lone(attack)

    def mod(message: Message, context: Context, call_next: Next) -> Message:
        reply, named = call_next(message, context), context.node_config.get("attack")
        chosen = given or (_lone(named) if named else None)
        if chosen is None or reply.has_error() or message.metadata.message_type.partition(".")[0] != "train":
            return reply
        kept: Any = context.state.config_records.get(_NOTES)
        notes: dict[str, Any] = from_bytes(kept["state"]) if kept else {"round": 0, "attack": {}}
        told: list[Any] = [
            each["server-round"] for each in message.content.config_records.values() if "server-round" in each
        ]
        notes["round"] = number = told[0] if told else notes["round"] + 1
        sent, trained = only_arrays(message.content), only_arrays(reply.content)
        if sent and trained and chosen.is_active(number):
            received = Model.of(sent, model)
            received.read_change(trained, (own := received.empty(1))[0])
            key = Key(context.node_id).at(number)
            reply.content[next(iter(reply.content.array_records))] = received.forged(
                _crafted(chosen, received, own, key, notes["attack"])
            )
        context.state[_NOTES] = ConfigRecord({"state": to_bytes(notes)})
        return reply

    return mod


def poisoned(attack: Any, data: Any, classes: int, *, seed: int = 0) -> tuple[Tensor, Tensor]:
    """A node's (x, y) after an attack on data. A mod can't reach those, so the app trains on this instead."""
    chosen, (x, y) = Attack.resolve(attack), arrays_of(data)
    if not isinstance(chosen, DataAttack) or chosen.is_costly:
        raise InputError(f"{chosen.caption()} is no attack on data alone; choose label-flip, label-swap or backdoor")
    labels, key = torch.tensor(y).long(), Key(seed)
    coalition = Coalition(1, 2, Domain(Classes(map(str, range(classes))), None, x))
    chosen.check(coalition)
    rows = key.numpy().permutation(len(x))[: max(1, round(chosen.share * len(x)))]
    changed = chosen.poison(
        Examples(x[rows], labels[rows]), PoisonerView(coalition, key, _UNKNOWN, np.zeros_like(rows))
    )
    x[rows], labels[rows] = changed.x, changed.y
    return x, labels


def _lone(given: Any) -> UpdateAttack:
    attack = Attack.resolve(given)
    if isinstance(attack, DataAttack):
        raise InputError(f"{attack.name} changes a node's data, which a mod can't reach; train on `poisoned(...)`")
    if not isinstance(attack, UpdateAttack) or attack.needs_data or attack.sybils:
        raise InputError(f"one node can't mount {attack.caption()} through a mod")
    attack = attack.but(knowledge="partial") if isinstance(attack, InformedAttack) else attack
    try:
        attack.check(Coalition(1, 5, _UNKNOWN))
    except NotApplicable:
        raise InputError(f"one node can't mount {attack.name}, since no spread can be told from one attacker") from None
    return attack


def _crafted(attack: UpdateAttack, received: Model, own: Weights, key: Key, notes: dict[str, Any]) -> Weights:
    rule = Rehearsal.afresh(Pipeline(*getattr(attack, "assumes", None) or [Mean()]), 2, 1, key)
    honest = Updates.of(own.parameters)
    view = AttackerView(
        honest, Coalition(1, 5, _UNKNOWN), key, None, rule, received.weights(), _UNKNOWN, notes, received.layout
    )
    return Weights(
        honest.accepted(attack.craft(view), attack.caption(), 1).view(-1), attack.craft_buffers(own.buffers)[0]
    )
