import definitions
import numpy as np
import pytest
import torch

import fedproof as fp
from fedproof.attacks import ALIE, Attack, AttackerView, ClientAttack, FangKrum, FangTrim, Gaussian, UpdateAttack
from fedproof.attacks.base import Coalition, Insight
from fedproof.attacks.rehearsal import Rehearsal
from fedproof.core.keys import Key
from fedproof.rules import Pipeline, ServerView, Updates

# For each attack: settings, and a rule that it must hurt, or None if it should do no harm.
VICTIMS = {
    "alie": ({"z": "search"}, "mean"),
    "back-gradient": ({"share": 1, "iterations": 3}, "mean"),
    "dba": ({"boost": 30, "share": 1}, "mean"),
    "fltrust-adaptive": ({"method": "exact", "clients": 12}, "fltrust"),
    "free-rider": ({}, None),
    "ipm": ({}, "mean"),
    "mimic": ({}, "median"),
    "min-max": ({"direction": "mean"}, "median"),
    "min-sum": ({"direction": "mean"}, "multi-krum"),
    "mpaf": ({}, "trimmed-mean"),
    "neurotoxin": ({"boost": 30, "share": 1}, "mean"),
    "poisonedfl": ({}, "mean"),
    "statistics": ({}, None),  # this model has none; test_buffers.py has its harm
    "tailored": ({}, "median"),
    "backdoor": ({"boost": 30, "share": 1}, "mean"),
    "fang-krum": ({}, "krum"),
    "fang-trim": ({}, "median"),
    "fgsm": ({"epsilon": 1}, "median"),
    "label-swap": ({"classes": [1, 7], "clients": 9}, "mean"),
    "gaussian": ({}, None),
    "gradient-masking": ({}, None),  # it leaves accuracy alone; test_adversarial.py has its harm
    "label-flip": ({}, "mean"),
    "noise": ({"std": 10}, "mean"),
    "non-finite": ({}, None),
    "sign-flip": ({"scale": 3}, "mean"),
}


@pytest.mark.parametrize("name", ClientAttack.catalogue())
def test_each_attack_beats_its_victim(path, small, name):
    settings, victim = VICTIMS[name]
    spec = small | {"rule": victim or "mean", "partition": {"name": "label-groups", "clients": 15, "bias": 0.3}}
    loss = fp.run(spec).accuracy - fp.run(spec | {"attacks": {"name": name, "clients": 6, **settings}}).accuracy
    assert loss > 0.1 if victim else loss < 0.05


@pytest.mark.parametrize("name", ClientAttack.catalogue())
@pytest.mark.parametrize("knowledge", ["full", "partial"])
def test_an_attack_works_when_some_all_or_none_of_a_round_attack(small, name, knowledge):
    fields = Attack.catalogue()[name].model_fields
    attack = {"name": name, "clients": 7} | ({"knowledge": knowledge} if "knowledge" in fields else {})
    result = fp.run(small | {"rounds": 80, "topology": {"per_round": 3}, "rule": "median", "attacks": attack})
    attacking = np.isin(result.runs[0].evidence()["ids"], result.attackers).sum(axis=1)
    assert set(attacking) == {0, 1, 2, 3}
    assert result.rounds_over_f == (attacking > 1).sum()
    if result.status == "finished" and result.loss < 1e6:  # a wrecked model makes any update overflow
        assert result.updates_dropped == (attacking.sum() if name == "non-finite" else 0)


def crafted(attack, n=25, f=5, rule="krum", d=60):
    """What the attackers send and the updates of all n clients, of whom the first f attack."""
    x = torch.randn(n, d, generator=torch.Generator().manual_seed(n)) + torch.linspace(-2, 2, d)
    everyone, pipeline = Updates.of(x), Pipeline(rule)
    insight = Insight(everyone, everyone.take(np.arange(f, n)), None) if attack.knows == "full" else None
    view = AttackerView(
        everyone.take(np.arange(f)),
        Coalition(f, n, None),
        Key(0),
        insight,
        Rehearsal(pipeline, ServerView(f, x.mean(0))),
        None,
        None,
        {},
        None,
    )
    return attack.craft(view).expand(f, -1).double().numpy(), x.double().numpy()


@pytest.mark.parametrize(("n", "f", "z"), [(50, 24, 1.4261), (100, 20, 0.2858), (51, 12, 0.3612)])
def test_alie_uses_the_published_strength(n, f, z):
    sent, x = crafted(ALIE(), n, f)
    np.testing.assert_allclose((x[f:].mean(0) - sent[0]) / x[f:].std(0, ddof=1), z, atol=1e-4)


@pytest.mark.parametrize("rule", ["median", "trimmed-mean", "meamed", "krum", "multi-krum", "bulyan"])
def test_searched_alie_nearly_matches_brute_force(rule):
    sent, x = crafted(ALIE(z="search"), rule=rule)
    honest = x[5:]

    def damage(vector):
        return np.linalg.norm(Pipeline(rule)(np.vstack([honest, *[vector] * 5])) - honest.mean(0))

    best = max(damage(honest.mean(0) - z * honest.std(0, ddof=1)) for z in np.geomspace(0.1, 100, 300))
    assert damage(sent[0]) >= (0.85 if rule == "bulyan" else 0.97) * best  # Bulyan's damage has many peaks


def test_fang_krum_is_picked_and_reverses_every_sign():
    sent, x = crafted(FangKrum())
    assert definitions.krum_scores(np.vstack([sent, x[5:]]), 5).argmin() < 5
    assert definitions.krum_scores(np.vstack([2 * sent, x[5:]]), 5).argmin() >= 5
    assert (np.sign(sent) == -np.sign(definitions.krum(x, 5))).all()
    assert len(np.unique(sent, axis=0)) == 5


def test_fang_trim_with_full_knowledge_lies_just_beyond_the_honest_range():
    sent, x = crafted(FangTrim(), d=400)
    edge = np.where(x.mean(0) > 0, x[5:].min(0), x[5:].max(0))
    assert ((edge - sent) * np.sign(x.mean(0)) >= 0).all()
    assert ((sent / edge >= 0.5) & (sent / edge <= 2)).all()


def test_fang_trim_with_partial_knowledge_lies_three_to_four_deviations_out():
    sent, x = crafted(FangTrim(knowledge="partial"))
    distance = (x[:5].mean(0) - sent) * np.sign(x[:5].mean(0)) / x[:5].std(0, ddof=1)
    assert 2.999 < distance.min() < 3.1 and 3.9 < distance.max() < 4.001


def test_gaussian_resembles_the_honest_updates():
    sent, x = crafted(Gaussian(), d=4000)
    standardised = (sent - x.mean(0)) / x.std(0, ddof=1)
    assert (standardised.mean(), standardised.std()) == pytest.approx((0, 1), abs=0.03)


def test_an_attack_sees_only_what_it_declares(small):
    views = []

    class Probe(UpdateAttack):
        def craft(self, view):
            views.append(view)
            return view.own.matrix

    result = fp.run(small | {"attacks": Probe(clients=[0, 7], rounds=(3, 5))})
    assert len(views) == 3
    assert all(view.insight is None and sorted(view.everyone.ids) == [0, 7] for view in views)
    assert result.loss == fp.run(small).loss
