from fractions import Fraction
from itertools import combinations, product
from math import comb

import numpy as np
import pytest

from fedproof.certificates import Certify, Ensemble
from fedproof.certificates.confidence import lower_bound
from fedproof.core.keys import Key


def votes_of(*tally):
    return np.repeat(np.arange(len(tally)), tally)[:, None]


def fewest_attackers(votes, members, classes=3):
    """By brute force: the size of the smallest set that changes the majority, with ties to the earlier class."""
    label, clients = np.bincount(votes).argmax(), sorted({client for member in members for client in member})
    for size in range(1, len(clients) + 1):
        for attackers in combinations(clients, size):
            spoilt = [not set(attackers).isdisjoint(member) for member in members]
            if any(np.bincount(np.where(spoilt, rival, votes)).argmax() != label for rival in range(classes)):
                return size


@pytest.mark.parametrize(
    ("most", "models", "share", "level"),
    [
        (500, 500, 0.96828, 60), (490, 500, 0.92690, 53), (450, 500, 0.81478, 36), (400, 500, 0.69600, 21),
        (395, 500, None, 20), (394, 500, None, 19), (350, 500, 0.58652, 8), (310, 500, 0.50331, 0),
        (300, 500, 0.48302, -1), (100, 100, 0.85114, 42), (50, 50, 0.72444, 24),
    ],
)  # fmt: skip
def test_sampled_levels_at_a_risk_of_1e_7(most, models, share, level):
    ensemble = Certify(k=10, models=models, alpha=0.002).ensemble(range(1000), Key(0))
    assert ensemble.count(votes_of(most, models - most), inputs=10_000).certified == level
    assert share is None or float(lower_bound(most, models, Fraction(1, 10**7))) == pytest.approx(share, abs=1e-5)


@pytest.mark.parametrize(
    ("tally", "level"), [((435, 0), 8), ((400, 35), 7), ((300, 100, 35), 3), ((218, 217), 0), ((217, 217, 1), -1)]
)
def test_exact_levels(tally, level):
    ensemble = Certify(k=2).ensemble(range(30), Key(0))
    assert ensemble.kind == "exact" and ensemble.count(votes_of(*tally)).certified == level


@pytest.mark.parametrize("risk", [Fraction(1, 20), Fraction(1, 10**9)])
def test_the_bound_is_never_too_high_and_barely_too_low(risk):
    def tail(chance):
        return sum(comb(40, j) * chance**j * (1 - chance) ** (40 - j) for j in range(successes, 41))

    for successes in range(1, 41):
        bound = lower_bound(successes, 40, risk)
        assert tail(bound) <= risk < tail(bound + Fraction(1, 10**9))


@pytest.mark.parametrize(("clients", "k", "models"), [(7, 2, 21), (6, 3, 20), (8, 1, 8), (9, 2, 30), (9, 3, 25)])
def test_no_set_of_attackers_beats_a_level(clients, k, models):
    random = np.random.default_rng(clients)
    ensemble = Certify(k=k, models=models, alpha=0.9).ensemble(range(clients), Key(1))
    shares = random.dirichlet([0.4] * 3, 60)
    votes = np.transpose([random.choice(3, len(ensemble.members), p=share) for share in shares])
    ballot, needed = ensemble.count(votes, 1), [fewest_attackers(column, ensemble.members) for column in votes.T]
    assert (ballot.certified_saved < needed).all()
    assert ensemble.kind == "sampled" or (ballot.certified < needed).all()
    assert (ballot.certified_saved + 1 == needed).mean() > 0.5  # so it is not sound by saying nothing


def test_the_groups_bound_is_tight():
    for tally in filter(any, product(range(4), repeat=3)):
        votes = votes_of(*tally)
        members = [[2 * group, 2 * group + 1][: 1 + group % 2] for group in range(len(votes))]
        ensemble = Ensemble(kind="groups", clients=0, k=2, alpha=0.5, members=members)
        assert ensemble.count(votes).certified + 1 == fewest_attackers(votes[:, 0], members)


def test_a_clients_group_follows_from_its_id_alone():
    plan, names = Certify(method="groups", models=4), [f"site {number}" for number in range(30)]
    whole, part = plan.ensemble(names, Key(0)).members, plan.ensemble(names[:9:-1], Key(5)).members
    assert sorted(name for group in whole for name in group) == sorted(names)
    assert [set(group) - set(names[:10]) for group in whole] == list(map(set, part))
