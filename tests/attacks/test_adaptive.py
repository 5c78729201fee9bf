import definitions
import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch.nn.functional import cross_entropy

import fedproof as fp
from fedproof.attacks import AttackerView, FangTrim, FLTrustAdaptive, MinMax, MinSum
from fedproof.attacks.back_gradient import through_training
from fedproof.attacks.base import Coalition, Insight
from fedproof.attacks.rehearsal import Rehearsal
from fedproof.core.keys import Key
from fedproof.data import Examples
from fedproof.rules import Pipeline, ServerView, Updates
from fedproof.training.engines import choose_engine

F = 4


def view_of(x, key=0):
    everyone = Updates.of(x)
    insight, rule = (
        Insight(everyone, everyone.take(np.arange(F, len(x))), None),
        Rehearsal(Pipeline("fltrust"), ServerView(F, x[-1])),
    )
    return AttackerView(
        everyone.take(np.arange(F)), Coalition(F, len(x), None), Key(key), insight, rule, None, None, {}, None
    )


@pytest.fixture
def x():
    return torch.randn(20, 30, generator=torch.Generator().manual_seed(0)) + torch.linspace(-1, 1, 30)


@pytest.mark.parametrize("direction", ["std", "mean", "sign"])
def test_min_max_and_min_sum_go_exactly_to_their_bounds(x, direction):
    table = torch.cdist(x[F:], x[F:])
    furthest, summed = (
        (attack(direction=direction).craft(view_of(x)) - x[F:]).norm(dim=1) for attack in (MinMax, MinSum)
    )
    assert furthest.max().item() == pytest.approx(table.max().item(), rel=1e-5)
    assert summed.square().sum().item() == pytest.approx(table.square().sum(dim=1).max().item(), rel=1e-5)


def fltrust_level(x, sent):
    x, sent = np.float64(x), np.broadcast_to(np.float64(sent), (F, x.shape[1]))
    return np.sign(definitions.fltrust(x, F, x[-1])) @ definitions.fltrust(np.vstack([sent, x[F:]]), F, x[-1])


def test_the_exact_attack_on_fltrust_matches_a_general_optimiser(x):
    start = 3 * x[-1].numpy() - np.sign(definitions.fltrust(np.float64(x), F, np.float64(x[-1])))
    best = minimize(lambda sent: fltrust_level(x, sent), np.float64(start)).fun
    assert fltrust_level(x, FLTrustAdaptive(method="exact").craft(view_of(x))) == pytest.approx(best, rel=1e-4)


def test_the_search_on_fltrust_does_as_the_papers_does_in_all_coordinates(x):
    x[-1] = x.mean(dim=0).roll(12)  # a server's update that trusts the start, so that the search has a slope to follow
    units = (x / x.norm(dim=1, keepdim=True)).double().numpy()
    signs = np.sign(definitions.fltrust(units, F, units[-1]))

    def as_published(seed):
        random, e = np.random.default_rng(seed), units.copy()
        e[:F] = torch.nn.functional.normalize(FangTrim().craft(view_of(x, seed)))

        def h(row, vector):
            rows = np.vstack([np.delete(e, row, 0), vector])
            return -signs @ ((trust := (rows @ units[-1]).clip(0)) @ rows) / trust.sum()

        for row in np.tile(np.arange(F).repeat(10), 10):
            z = random.normal(0, 0.5**0.5, x.shape[1])
            e[row] += 0.01 * z * (h(row, e[row] + 0.005 * z) - h(row, e[row])) / 0.005
            e[row] /= np.linalg.norm(e[row])
        return e[:F]

    theirs, ours = (
        np.mean([fltrust_level(x, craft(seed)) for seed in range(8)])
        for craft in (as_published, lambda seed: FLTrustAdaptive().craft(view_of(x, seed)))
    )
    start = np.mean([fltrust_level(x, FangTrim().craft(view_of(x, seed))) for seed in range(8)])
    assert start - ours == pytest.approx(start - theirs, rel=0.2) and ours < 0.95 * start


def test_back_gradients_are_those_of_autograd_through_the_training():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.Tanh(), torch.nn.Linear(6, 3))
    clean, poison = (Examples(torch.randn(n, 5), torch.randint(3, (n,))) for n in (30, 7))
    engine = choose_engine(module, clean.x[:2], 3, ())
    found = through_training(engine, engine.layout.read(module), clean, poison, weight=0.2, rate=0.5, depth=4)
    x, weights = poison.x.clone().requires_grad_(), dict(module.named_parameters())

    def loss(inputs, labels):
        return cross_entropy(torch.func.functional_call(module, weights, inputs), labels)

    for _ in range(4):
        total = 0.8 * loss(clean.x, clean.y) + 0.2 * loss(x, poison.y)
        slopes = torch.autograd.grad(total, list(weights.values()), create_graph=True)
        weights = {name: value - 0.5 * slope for (name, value), slope in zip(weights.items(), slopes, strict=True)}
    torch.testing.assert_close(found, torch.autograd.grad(loss(clean.x, clean.y), x)[0], atol=2e-5, rtol=0.01)


SKEWED = {"model": {"hidden": 16}, "rounds": 40, "partition": {"name": "label-groups", "clients": 15, "bias": 0.3}}


@pytest.mark.parametrize("rule", ["mean", "median", "krum", "centered-clipping", "foolsgold", ["nnm", "trimmed-mean"]])
def test_tailored_is_about_as_harmful_as_the_worst_fixed_attack(small, rule):
    attacks = ["sign-flip", "noise", "ipm", "min-max", "fang-krum", "fang-trim", {"name": "alie", "z": 1.5}, "tailored"]
    plan = {"rules": [rule], "attacks": attacks, "seeds": 1, "breakdown": False}
    *fixed, tailored = [cell.accuracy for cell in fp.audit(small | SKEWED | {"audit": plan}).cells]
    assert tailored <= max(min(fixed), 0.12) + 0.02  # below chance, all wrecks are alike


def test_a_search_leaves_no_trace_in_the_rule_and_never_has_its_draws(small):
    calls = []

    def counting(updates, state):
        state.setdefault("rounds", []).append(None)
        calls.append((len(updates), len(state["rounds"]), torch.rand(1).item()))
        return updates.median(dim=0).values

    fp.run(small | {"rounds": 3, "rule": counting, "attacks": {"name": "tailored", "direction": "mean"}})
    for number in (1, 2, 3):
        *trials, real = [draw for _, rounds, draw in calls if rounds == number]
        assert trials and real not in trials
    assert max(rounds for _, rounds, _ in calls) == 3


def test_an_attack_may_assume_another_rule(small):
    spec = small | SKEWED | {"rule": "multi-krum"}
    right, same, wrong = (
        fp.run(spec | {"attacks": {"name": "ipm", "epsilon": "search", "assumes": rule}}).loss
        for rule in (None, "multi-krum", ["clip", "mean"])
    )
    assert right == same > wrong


def test_sybils_join_without_taking_anybodys_data(small):
    idle = fp.run(small | {"rule": "mean", "attacks": {"name": "mpaf", "clients": 0, "sybils": 5, "rounds": [30, 30]}})
    assert (idle.clients, idle.attackers) == (20, [15, 16, 17, 18, 19])
    assert idle.curve[-2].accuracy > 0.8 > 0.3 > idle.accuracy
    flip = {"name": "label-flip", "clients": 1, "sybils": 20}
    assert fp.run(small | {"attacks": flip}).accuracy < 0.3
    assert fp.run(small | {"attacks": flip, "rule": "foolsgold"}).accuracy > 0.8
    with pytest.raises(fp.InputError, match="needs data"):
        fp.run(small | {"attacks": flip | {"clients": 0}})


def recorded(spec):
    sent = []
    result = fp.run(spec | {"rule": lambda updates: sent.append(updates) or updates.mean(dim=0)})
    return sent, np.isin(result.runs[0].evidence()["ids"], result.attackers)


@pytest.mark.parametrize("steps", [1, 3])
def test_neurotoxin_leaves_the_busiest_weights_alone(small, steps):
    sent, attacking = recorded(small | {"rounds": 2, "training": {"steps": steps}, "attacks": "neurotoxin"})
    busiest = sent[0].mean(dim=0).abs().topk(19).indices
    assert not sent[1][attacking[1]][:, busiest].any() and sent[1][~attacking[1]][:, busiest].any(dim=0).sum() > 15


def test_dba_trains_on_parts_and_succeeds_with_the_whole(small):
    attack = fp.attacks.DBA(clients=4, boost=2, target=2)
    domain, blank = fp.data.Digits().load().domain, Examples(torch.zeros(4, 1, 8, 8), torch.zeros(4, dtype=int))
    view = fp.attacks.PoisonerView(Coalition(4, 15, domain), Key(0), None, np.arange(4))
    parts = attack.poison(blank, view).x
    assert parts.sum(dim=(1, 2, 3)).tolist() == [3] * 4 and torch.equal(parts.sum(0), attack.probe(blank, domain).x[0])
    result = fp.run(small | {"attacks": attack})
    assert result.attack_success > 0.8 > 0.2 > result.clean_attack_success


def test_a_function_is_an_attack_that_sees_what_it_declares(small):
    seen = set()

    def reverse(updates, rule, strength=1):
        seen.add((len(updates), rule(updates[0]).shape))
        return -strength * updates.mean(dim=0)

    for knowledge in ("full", "partial"):
        assert fp.run(small | {"attacks": {"name": reverse, "strength": 9, "knowledge": knowledge}}).accuracy < 0.3
    assert seen == {(12, (650,)), (3, (650,))}


def test_a_search_leaves_a_rules_own_attributes_alone_and_bears_a_fixed_n(small):
    def explicit(updates, state):
        assert len(updates) == 15
        state["m"] = (state.get("m", 0) + updates.median(dim=0).values) / 2
        return state["m"]

    class Remembering:
        def __call__(self, updates):
            return explicit(updates, vars(self))

    first, second = (
        fp.run(small | {"rounds": 5, "rule": rule, "attacks": "tailored"}) for rule in (explicit, Remembering())
    )
    assert first.loss == second.loss
