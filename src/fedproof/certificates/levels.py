"""How many malicious clients a vote survives. A level of -1 means that not even none is certified."""

from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from math import ceil, comb, floor
from typing import TYPE_CHECKING

import numpy as np

from fedproof.kernels.jit import Array
from fedproof.kernels.threads import cut, spread

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_VALUES_AT_ONCE = 1_000_000


def of_all_subsets(winner: Fraction, rival: Fraction, clients: int, k: int) -> int:
    """For the ensemble over every k of the clients (Cao, Jia and Gong, 2021).

    At least a share `winner` of it votes for the label, and at most `rival` for any other. Each subset that holds an
    attacker can move one vote from the label to a rival.
    """
    subsets = comb(clients, k)
    lead = ceil(winner * subsets) - floor(rival * subsets)
    return bisect_left(range(clients - k + 1), True, key=lambda m: 2 * (subsets - comb(clients - m, k)) >= lead) - 1


def of_these_members(votes: Array, labels: Array, members: Sequence[Sequence[object]]) -> Array:
    """For each input, against attackers who know which clients sit in which members. `votes` is members by inputs.

    An attacker narrows the label's lead over a rival by 2 in each of its members that votes for the label, and by 1
    in each that votes for a third class. Attackers together do at most the sum of what they do alone. For disjoint
    groups they do just that, and this is the tight bound of FLCert-D (Cao et al., 2022).
    """
    seats = _seats(members)
    levels = np.full(len(labels), seats.shape[0])

    def certify(part: slice) -> None:
        cast, label = votes[:, part], labels[part]
        for rival in np.union1d(cast, [0, 1]):  # no class without votes is a stronger rival than these
            swing = 1 + (cast == label).astype(np.int32) - (cast == rival)
            lead = swing.sum(axis=0) - len(cast) - (rival < label)  # a tie goes to the earlier class
            damage = np.sort(np.ascontiguousarray((seats @ swing).T))[:, ::-1].cumsum(axis=1)
            survived = (damage <= lead[:, None]).sum(axis=1)
            levels[part] = np.where(rival == label, levels[part], np.minimum(levels[part], survived))

    spread(certify, cut(len(labels), len(labels) * max(seats.shape) // _VALUES_AT_ONCE + 1))
    return levels


def _seats(members: Sequence[Sequence[object]]) -> "csr_array":
    """A sparse matrix of clients by members. Clients with the same seats are one row: a second of them adds nothing."""
    from scipy.sparse import csr_array

    places: dict[object, list[int]] = {}
    for place, clients in enumerate(members):
        for client in clients:
            places.setdefault(client, []).append(place)
    rows = sorted(set(map(tuple, places.values())))
    columns, edges = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(columns), np.int32), columns, edges), (len(rows), len(members)))
