"""A Clopper-Pearson bound that rounding can't push too high."""

from fractions import Fraction
from functools import lru_cache
from math import comb

_GRID, _UNIT = 2**40, 2**64


@lru_cache(maxsize=100_000)
def lower_bound(successes: int, trials: int, risk: Fraction) -> Fraction:
    """A chance of success that exceeds the true one with probability at most `risk`.

    Floating point proposes it, and integers confirm it.
    """
    from scipy.special import betaincinv

    if successes == 0:
        return Fraction(0)
    chance, step = int(betaincinv(successes, trials - successes + 1, float(risk)) * _GRID), 1
    while chance > 0 and not _is_rare(successes, trials, chance, risk):
        chance, step = chance - step, 2 * step
    return Fraction(max(chance, 0), _GRID)


def _is_rare(successes: int, trials: int, chance: int, risk: Fraction) -> bool:
    """With a chance of `chance` / _GRID, do this many successes or more surely have probability at most `risk`?"""
    against = _GRID - chance
    term = tail = _UNIT  # relative to the first term, and rounded up
    for count in range(successes, trials):
        term = -(-term * (trials - count) * chance // ((count + 1) * against))
        tail += term
    first: int = comb(trials, successes) * chance**successes * against ** (trials - successes)
    return bool(first * tail * risk.denominator <= risk.numerator * _UNIT * _GRID**trials)
