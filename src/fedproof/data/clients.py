"""Naming some of the clients in a spec: by count, by share or by id."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from fedproof.core.errors import InputError, suggestion
from fedproof.core.records import Id
from fedproof.kernels.jit import Array

Selection = int | float | tuple[Id, ...]


def _listed(value: Any) -> tuple[Id, ...]:
    value = [value] if isinstance(value, str) else value
    if not (isinstance(value, Sequence | np.ndarray) and all(isinstance(entry, Integral | str) for entry in value)):
        raise InputError(f"should be a list of client ids, not {value!r:.80}")
    if len(set(value)) < len(value):
        raise InputError(f"lists a client twice: {list(value)}")
    return tuple(str(entry) if isinstance(entry, str) else int(entry) for entry in value)


def _selection(value: Any) -> Selection:
    if isinstance(value, Sequence | np.ndarray):
        return _listed(value)
    if isinstance(value, int) and value >= 0:
        return value
    if isinstance(value, float) and (0 <= value < 1 or (value > 1 and value.is_integer())):
        return value if value < 1 else int(value)
    raise InputError(f"should be a count, a share below 1 or a list of client ids, not {value!r:.80}")


Clients = Annotated[Selection, PlainValidator(_selection)]
ClientList = Annotated[tuple[Id, ...], PlainValidator(_listed)]


def count_of(selection: Selection, clients: int) -> int:
    """How many clients are meant. A share is rounded to the nearest count, and to at least 1 unless it is 0."""
    if isinstance(selection, tuple):
        return len(selection)
    count = max(math.floor(selection * clients + 0.5), selection > 0) if isinstance(selection, float) else selection
    if count > clients:
        raise InputError(f"{count} is more than the {clients} clients that there are")
    return int(count)


def numbers_of(listed: Sequence[Id], ids: Sequence[Id]) -> Array:
    """Where the listed clients stand among all `ids`. Inside a run, clients go by these numbers."""
    places = {str(client).casefold(): number for number, client in enumerate(ids)} if listed else {}
    for client in listed:
        if str(client).casefold() not in places:
            numbered = isinstance(ids, range)
            advice = f"they are numbered 0 to {len(ids) - 1}" if numbered else suggestion(str(client), map(str, ids))
            raise InputError(f"there is no client {client!r}; {advice}")
    return np.array([places[str(client).casefold()] for client in listed], np.int64)


def choose(selections: Sequence[Selection], ids: Sequence[Id], order: Array) -> list[Array]:
    """The numbers that each selection means. Counts take the next clients in `order` that no other has."""
    listed = [client for selection in selections if isinstance(selection, tuple) for client in selection]
    free, chosen = order[~np.isin(order, numbers_of(listed, ids))], []
    for selection in selections:
        count = count_of(selection, len(ids))
        if isinstance(selection, tuple):
            chosen.append(np.sort(numbers_of(selection, ids)))
        elif count > len(free):
            raise InputError(f"{count} are wanted, but only {len(free)} clients are left to choose from")
        else:
            chosen.append(np.sort(free[:count]))
            free = free[count:]
    return chosen
