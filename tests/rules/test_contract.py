"""Every registered rule, against its definition."""

import definitions
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fedproof as fp
from fedproof.rules import Pipeline, Rule, ServerView, Updates

every_rule = pytest.mark.parametrize("name", Rule.catalogue())


@st.composite
def rounds(draw, hostile=False):
    """Small integers give ties and duplicates, and keep every sum exact, so that ties break alike."""
    random, f = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 4))
    n, d = 4 * f + 3 + hostile + draw(st.integers(0, 6)), draw(st.sampled_from([1, 2, 15, 16, 17, 67, 530]))
    style = draw(st.sampled_from(["normal", "ties", "duplicates", "offset"]))
    x = random.standard_normal((n, d)) if style == "normal" else random.integers(-3, 4, (n, d)).astype(float)
    if style == "duplicates":
        x = x[random.integers(3, size=n)]
    x += 1e6 * (style == "offset")
    for row in random.choice(n, draw(st.integers(1, f)) if hostile else 0, replace=False):
        x[row, draw(st.sampled_from([slice(None), d - 1]))] = draw(st.sampled_from([np.nan, np.inf, -np.inf, 1e38]))
    return x.astype(np.float32), f, random.standard_normal(d).astype(np.float32)


def defined(name, x, f, reference):
    finite = x[np.isfinite(x).all(axis=1)].astype(np.float64)
    extra = [reference.astype(np.float64)] if name == "fltrust" else []
    return getattr(definitions, name.replace("-", "_"))(finite, max(1, f - len(x) + len(finite)), *extra)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=2e-6)


@every_rule
@given(case=rounds() | rounds(hostile=True))
def test_a_rule_equals_its_definition(path, name, case):
    x, f, reference = case
    before = x.copy()
    assert_close(Pipeline({"name": name, "f": f})(x, reference=reference), defined(name, x, f, reference))
    np.testing.assert_array_equal(x, before)


@every_rule
@given(case=rounds(), copies=st.integers(1, 4), clip=st.booleans())
def test_a_search_sees_the_same_rule_as_the_server(path, name, case, copies, clip):
    """Searches add rows without building a matrix, and keep the sorted columns from their second try on."""
    x, f, reference = case
    pipeline, base = Pipeline(*["clip"] * clip, {"name": name, "f": f}), Updates.of(torch.from_numpy(x))
    for vector in (x[0].round() + clip / 4, x[1] + 1, x[2] - 16):
        joined = base.joined_by(torch.from_numpy(vector), np.arange(copies), np.ones(copies))
        found = pipeline.decide(joined, ServerView(f, torch.from_numpy(reference))).aggregate
        assert_close(found, pipeline(np.vstack([x, *[vector] * copies]), reference=reference))


@every_rule
def test_influence_is_a_share_that_shuns_an_outlier(name):
    x = torch.randn(11, 300, generator=torch.Generator().manual_seed(0)) + 1
    x[4] = -50
    influence = Pipeline(name).decide(Updates.of(x), ServerView(2, torch.ones(300))).influence
    assert influence.sum() == pytest.approx(1) and influence.min() >= 0
    assert influence[4] == pytest.approx(1 / 11 if name == "mean" else 0, abs=0.005 * ("clip" in name))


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
