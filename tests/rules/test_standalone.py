import numpy as np
import pytest
import torch
from torch import nn

import fedproof as fp
from fedproof.rules import Bulyan, FLTrust, Krum, Mean, Median, Pipeline, TrimmedMean


def test_krum_on_the_worked_example():
    assert Krum(f=1)(np.array([[0.0], [4], [10], [11], [12], [14], [20]])) == [10]


def test_the_median_of_an_even_number_is_the_mean_of_the_middle_two():
    assert Median()(torch.tensor([[1.0], [2], [4], [9]])) == 3


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_krum_does_not_depend_on_scale(scale):
    x = torch.randn(9, 40, generator=torch.Generator().manual_seed(1))
    assert torch.equal(Krum()(x * scale), Krum()(x) * scale)


def test_the_mean_is_weighted_by_size_unless_told_otherwise():
    x = np.array([[0.0], [4.0]])
    assert Mean()(x, sizes=[3, 1]) == 1
    assert Mean(weights="equal")(x, sizes=[3, 1]) == 2


@pytest.mark.parametrize("convert", [np.float32, np.float64, torch.tensor, lambda x: torch.tensor(x).half()])
@pytest.mark.parametrize("as_list", [False, True])
def test_the_result_has_the_type_of_the_input(convert, as_list):
    x = convert([[1.0, 8], [2, 7], [3, 0]])
    result = Median()(list(x) if as_list else x)
    assert (type(result), result.dtype, result.tolist()) == (type(x), x.dtype, [2, 7])


def test_state_dicts_keep_their_form_and_a_malformed_one_is_dropped():
    module = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2))
    states = [{key: torch.full_like(value, i) for key, value in module.state_dict().items()} for i in (1, 2, 6, 50)]
    states[3]["0.bias"] = torch.zeros(5)
    result = Median()(states)
    module.load_state_dict(result)
    assert all((value == 2).all() for value in result.values())
    assert result["1.num_batches_tracked"].dtype == torch.int64


def test_f_is_a_fifth_capped_at_the_limit():
    assert [Pipeline(rule).choose_f(n) for rule, n in [("krum", 100), ("krum", 11), ("bulyan", 11)]] == [20, 3, 2]


def test_fltrust_stands_still_when_nobody_is_trusted():
    assert FLTrust()(-torch.ones(3, 2), reference=torch.ones(2)).tolist() == [0, 0]


def test_a_function_is_a_rule_and_gets_screening():
    rule = Pipeline(lambda updates, f: updates.sort(dim=0).values[f])
    assert rule(torch.tensor([[3.0], [torch.nan], [1], [2], [4]])) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Krum(f=3)(np.ones((8, 2))), r"n >= 2f \+ 3, but n = 8 and f = 3; lower f to 2"),
        (lambda: Bulyan()(np.ones((6, 2))), r"n >= 4f \+ 3"),
        (lambda: TrimmedMean(f=1)(np.array([[1], [2], [np.nan]])), "after screening"),
        (lambda: Mean()(np.full((3, 2), np.nan)), "no usable update"),
        (lambda: Median()(np.ones(5)), r"\(n, d\) matrix"),
        (lambda: Median()([]), "no updates"),
        (lambda: FLTrust()(np.ones((3, 2))), "reference="),
        (lambda: Krum(ff=1), "did you mean 'f'"),
        (lambda: Pipeline("median", "krum"), "must come last"),
        (lambda: Pipeline({"name": "clip", "f": 1}, Krum(f=2)), "one f"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(fp.InputError, match=message):
        call()
