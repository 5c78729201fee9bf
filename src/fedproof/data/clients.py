"""Naming some of the clients in a spec: by count, by share or by id."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from fedproof.core.errors import InputError
from fedproof.kernels.jit import Array

Selection = int | float | tuple[int, ...]


def _selection(value: Any) -> Selection:
    if isinstance(value, Sequence | np.ndarray) and all(isinstance(entry, Integral) for entry in value):
        if len(set(value)) < len(value):
            raise InputError(f"lists a client twice: {list(value)}")
        return tuple(map(int, value))
    if isinstance(value, int) and value >= 0:
        return value
    if isinstance(value, float) and (0 <= value < 1 or (value > 1 and value.is_integer())):
        return value if value < 1 else int(value)
    raise InputError(f"should be a count, a share below 1 or a list of client ids, not {value!r:.80}")


Clients = Annotated[Selection, PlainValidator(_selection)]


def count_of(selection: Selection, clients: int) -> int:
    """How many clients are meant. A share is rounded to the nearest count, and to at least 1 unless it is 0."""
    if isinstance(selection, tuple):
        return len(selection)
    count = max(math.floor(selection * clients + 0.5), selection > 0) if isinstance(selection, float) else selection
    if count > clients:
        raise InputError(f"{count} is more than the {clients} clients that there are")
    return int(count)


def choose(selections: Sequence[Selection], order: Array) -> list[Array]:
    """The ids that each selection means. Counts take the next clients in `order` that no other has."""
    listed = [client for selection in selections if isinstance(selection, tuple) for client in selection]
    for client in listed:
        if not 0 <= client < len(order):
            raise InputError(f"there is no client {client}; they are numbered 0 to {len(order) - 1}")
    free, chosen = order[~np.isin(order, listed)], []
    for selection in selections:
        count = count_of(selection, len(order))
        if isinstance(selection, tuple):
            chosen.append(np.sort(np.array(selection, np.int64)))
        elif count > len(free):
            raise InputError(f"together these need more than the {len(order)} clients that there are")
        else:
            chosen.append(np.sort(free[:count]))
            free = free[count:]
    return chosen
