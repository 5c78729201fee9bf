"""Every registered rule and pre-aggregator, against its definition."""

import inspect

import definitions
import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import fedproof as fp
from fedproof.core.keys import Key
from fedproof.rules import Pipeline, PreAggregator, Rule, ServerView, Updates

every_rule = pytest.mark.parametrize("name", Rule.catalogue())

# These break ties in a way that rounding decides, so their definitions are met on data without any.
GENERIC = {"caf", "dnc", "flame", "foolsgold", "geometric-median", "robust", "signguard", "smea"}
SETTINGS = {"flame": {"noise": 0}}


@st.composite
def rounds(draw, hostile=False, generic=False):
    """Small integers give ties and duplicates, and keep every sum exact, so that ties break alike."""
    random, f = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 2 if generic else 4))
    n = 4 * f + 3 + hostile + draw(st.integers(0, 3 if f > 2 else 6))
    d = draw(st.sampled_from([330, 531] if generic else [1, 2, 15, 16, 17, 67, 530]))
    style = "normal" if generic else draw(st.sampled_from(["normal", "ties", "duplicates", "offset"]))
    x = random.standard_normal((n, d)) if style == "normal" else random.integers(-3, 4, (n, d)).astype(float)
    if style == "duplicates":
        x = x[random.integers(3, size=n)]
    x += 1e6 * (style == "offset") + generic * random.standard_normal(d) * random.random((n, 1))
    for row in random.choice(n, draw(st.integers(1, f)) if hostile else 0, replace=False):
        value = draw(st.sampled_from([np.nan, np.inf, -np.inf, 1e38]))
        x[row, draw(st.sampled_from([slice(None), d - 1]))] = value * (random.uniform(0.5, 1) if generic else 1)
    return x.astype(np.float32), f, random.standard_normal(d).astype(np.float32)


def cases(name):
    return rounds(generic=name in GENERIC) | rounds(hostile=True, generic=name in GENERIC)


def defined(name, x, f, reference=None, score=None):
    finite, definition = x[np.isfinite(x).all(axis=1)].astype(np.float64), getattr(definitions, name.replace("-", "_"))
    known = {"reference": np.float64(reference), "random": Key(0).at(name).numpy(), "score": score}
    wanted = {key: known[key] for key in inspect.signature(definition).parameters if key in known}
    return definition(finite, max(1, f - len(x) + len(finite)), **wanted)


def table(name, f):
    return {"name": name, "f": f} | SETTINGS.get(name, {})


def assert_close(found, expected, name=""):
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-4 if name in GENERIC else 2e-6)


@every_rule
@given(data=st.data())
def test_a_rule_equals_its_definition(path, name, data):
    x, f, reference = data.draw(cases(name))
    assume(name != "dnc" or (np.abs(x) > 1e30).any(axis=1).sum() in (0, f))  # beside such a row, others are all alike
    before = x.copy()
    assert_close(Pipeline(table(name, f))(x, reference=reference), defined(name, x, f, reference), name)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize("name", sorted(GENERIC))
@given(case=rounds() | rounds(hostile=True))
def test_ties_duplicates_and_hostile_rows_give_a_finite_result_or_a_reason(name, case):
    x, f, _ = case
    try:
        assert np.isfinite(Pipeline(table(name, f))(x)).all()
    except fp.InputError as error:
        assert "filters" in str(error) or "too many subsets" in str(error)


@pytest.mark.parametrize(
    ("name", "rule"),
    [(name, "median") for name in PreAggregator.catalogue() if name != "noise"]
    + [("arc", "krum"), ("nnm", "multi-krum")],
)
@given(case=rounds(generic=True) | rounds(hostile=True, generic=True))
def test_a_pre_aggregator_equals_its_definition(path, name, rule, case):
    x, f, goal = case

    def score(aggregate):
        return float(np.abs(aggregate - goal).sum(dtype=float)), float(np.square(aggregate + goal).sum(dtype=float))

    prepared, left = defined(name, x, f, score=score), max(1, f - (~np.isfinite(x).all(axis=1)).sum())
    np.testing.assert_allclose(Pipeline(name, table(rule, f))(x, score=score), defined(rule, prepared, left), atol=2e-5)


def test_noise_is_added_to_the_aggregate():
    x = np.random.default_rng(0).standard_normal((9, 20_000))
    added = Pipeline({"name": "noise", "std": 3}, "median")(x) - np.median(x, axis=0)
    assert (added.mean(), added.std()) == pytest.approx((0, 3), abs=0.06)


@every_rule
@given(data=st.data(), copies=st.integers(1, 4), first=st.sampled_from([[], ["clip"], ["arc", "nnm"]]))
def test_a_search_sees_the_same_rule_as_the_server(path, name, data, copies, first):
    """Searches add rows without building a matrix, and keep the sorted columns from their second try on."""
    x, f, reference = data.draw(rounds(generic=name in GENERIC or bool(first)))
    assume(
        "nnm" not in first or name not in {"bulyan", "dnc", "robust", "foolsgold", "mda", "meamed", "signguard", "smea"}
    )
    pipeline, base = Pipeline(*first, table(name, f)), Updates.of(torch.from_numpy(x))
    for vector in (x[0].round(), x[1] + 1, x[2] - 16):
        joined = base.joined_by(torch.from_numpy(vector), len(x) + np.arange(copies), np.ones(copies))
        whole = Updates.of(torch.from_numpy(np.vstack([x, *[vector] * copies])))
        found, expected = (
            pipeline.rehearse(each, ServerView(f, torch.from_numpy(reference))) for each in (joined, whole)
        )
        np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-4)


@every_rule
def test_influence_is_a_share_that_shuns_an_outlier(name):
    x = torch.randn(11, 300, generator=torch.Generator().manual_seed(0)) + 1
    x[4] = -50
    influence = Pipeline(name).decide(Updates.of(x), ServerView(2, torch.ones(300))).influence
    assert influence.sum() == pytest.approx(1) and influence.min() >= 0
    if name in ("mean", "rlr", "foolsgold"):  # none of them bounds one client's pull
        assert influence[4] >= 1 / 11 - 1e-9
    else:
        assert influence[4] == pytest.approx(0, abs=0.005)


@pytest.mark.parametrize("name", ["median", "trimmed-mean", "meamed", "multi-krum", "mean", "fltrust"])
@pytest.mark.parametrize("shape", [(131, 700), (8, 300_007)])
def test_inputs_large_enough_to_be_cut_into_pieces(name, shape):
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)
    columns = slice(None, None, 1 + shape[1] // 500) if name == "meamed" else slice(None)
    found = Pipeline({"name": name, "f": 2})(x, reference=x[0])[columns]
    np.testing.assert_allclose(found, defined(name, x[:, columns], 2, x[0]), atol=3e-5)


@given(case=rounds(hostile=True), bound=st.none() | st.floats(0.1, 10))
def test_clip_equals_its_definition(path, case, bound):
    x = case[0]
    expected = definitions.clipped(x[np.isfinite(x).all(axis=1)].astype(np.float64), bound)
    assert_close(fp.rules.Clip(norm=bound)(x), expected)
    np.testing.assert_allclose(Pipeline({"name": "clip", "norm": bound}, "mean")(x), expected.mean(0), 1e-5, 1e-5)


def test_the_geometric_median_has_the_least_summed_distance():
    from scipy.optimize import minimize

    x = np.random.default_rng(0).standard_normal((15, 4)) ** 3 + 100
    x[:4] = 0  # where the search starts
    best = minimize(lambda z: np.linalg.norm(x - z, axis=1).sum(), x[5], method="Powell", tol=1e-12).x
    np.testing.assert_allclose(fp.rules.GeometricMedian()(x), best, atol=1e-3)


def test_rules_with_a_memory_use_it():
    first, second = np.random.default_rng(0).standard_normal((2, 9, 50)) + 0.3
    for rule, remembered in [("centered-clipping", definitions.centered_clipping(first, 1)), ("foolsgold", first)]:
        state = {}
        Pipeline(rule)(first, state=state)
        expected = getattr(definitions, rule.replace("-", "_"))(second, 1, remembered)
        assert_close(Pipeline(rule)(second, state=state), expected)


def test_the_top_eigenvector_of_many_updates_is_found_without_the_others():
    x = np.random.default_rng(0).standard_normal((200, 40))
    x[:30] += 0.7
    assert_close(fp.rules.CAF(f=40)(x), definitions.caf(x, 40), "caf")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"name": "mda", "f": 21}, "too many"),
        ("smea", "too many"),
        (["bucketing", {"name": "krum", "f": 30}], "n = 50"),
    ],
)
def test_a_size_that_cannot_work_is_refused(rule, message):
    with pytest.raises(fp.InputError, match=message):
        Pipeline(*rule if isinstance(rule, list) else [rule])(np.ones((100, 3)))
