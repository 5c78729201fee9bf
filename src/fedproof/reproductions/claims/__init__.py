"""For each study, the tables to make of its runs and the claims to test on them.

Where a source gives the size of an effect, ours must reach half of it. Where it finds none, ours may be 3 points.
"""

from ..figures import Judge
from . import diversity, ensemble, fang, fat, fltrust, network, p2p, ucm

JUDGES: dict[str, Judge] = {
    "ucm": ucm.claims, "fang": fang.claims, "fltrust": fltrust.claims, "ensemble": ensemble.claims,
    "network": network.claims, "p2p": p2p.claims, "fat": fat.claims, "diversity": diversity.claims,
}  # fmt: skip
