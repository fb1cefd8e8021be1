"""What holds for every measure."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import riskrl
from riskrl.config import presets
from riskrl.risk.base import as_risk
from riskrl.risk.influence import gradients
from riskrl.training.build import make_risk
from tests.toys import mean_deviation

MEASURES = {
    name: make_risk("risk", name)
    for name in presets.names("risk")
    if presets.complete("risk", name)
} | {
    "whole_tail": riskrl.CVaR(1.0),
    "seeking_entropic": riskrl.Entropic(-2.0),
    "seeking_wang": riskrl.Wang(-0.5),
    "steep_dual_power": riskrl.DualPower(0.5),
    "windowed_var": riskrl.VaR(0.3, window=0.1),
    "kinked_oce": riskrl.OCE(lambda x: x.relu() / 0.3),
    "shifted_oce": riskrl.OCE(lambda x: (x - 3).square()),
    "exponential_rdeu": riskrl.RDEU(torch.sqrt, lambda x: (x / 10).exp()),
    "heavy_semideviation": riskrl.MeanSemideviation(3.0),
    "difference": 2 * riskrl.CVaR(0.5) + -1 * riskrl.Mean(),
    "users": as_risk(mean_deviation),
}

outcome = st.integers(-4, 4).map(float) | st.floats(-20, 20, width=32)
rows = st.tuples(outcome, outcome, st.integers(0, 5))
samples = (
    st.lists(rows, min_size=1, max_size=8)
    .filter(lambda sample: any(weight for *_, weight in sample))
    .map(lambda sample: torch.tensor(sample, dtype=torch.float64).T)
)


@pytest.fixture(params=MEASURES, scope="module")
def risk(request):
    return MEASURES[request.param]


def near(value):
    return pytest.approx(np.asarray(value), rel=1e-6, abs=1e-6)


@given(samples, outcome)
def test_declared_axioms_hold(risk, sample, cash):
    costs, others, weights = sample
    value = risk(costs, weights)
    assert value.isfinite()
    if risk.monotone:
        assert risk(costs + others.abs(), weights) >= value - 1e-6
    if risk.cash_additive:
        assert risk(costs + cash, weights).item() == near(value + cash)
    if risk.convex:
        assert risk((costs + others) / 2, weights) <= (value + risk(others, weights)) / 2 + 1e-6


@given(samples)
def test_a_weight_counts_as_that_many_repeats(risk, sample):
    costs, _, weights = sample
    repeated = costs.repeat_interleave(weights.long()).flip(0)
    assert risk(costs, weights).item() == near(risk(repeated))


@given(samples)
def test_gradients_are_finite_and_respect_cash(risk, sample):
    costs, _, weights = sample
    by_cost, by_weight = gradients(risk, costs, weights)
    assert by_cost.isfinite().all() and by_weight.isfinite().all()
    if risk.cash_additive:
        assert by_cost.sum().item() == pytest.approx(1, abs=1e-5)


def test_both_gradients_match_finite_differences(risk):
    costs = torch.randn(2, 7, dtype=torch.float64, requires_grad=True)
    weights = (torch.rand(2, 7, dtype=torch.float64) + 0.1).requires_grad_()
    assert torch.autograd.gradcheck(risk, (costs, weights), atol=1e-5)


def test_check_risk_confirms_at_least_what_is_declared(risk):
    assert riskrl.check_risk(risk).axioms >= risk.axioms()


def test_influence_ignores_added_cash_when_the_tail_is_a_whole_count(risk):
    if not risk.cash_additive:
        pytest.skip("only for cash-additive measures")
    costs = torch.randn(20, dtype=torch.float64)
    assert riskrl.influence(risk, costs + 50).numpy() == near(riskrl.influence(risk, costs))


def test_rows_of_a_batch_are_separate_and_weights_broadcast(risk):
    costs, weights = torch.randn(2, 3, 9, dtype=torch.float64), torch.rand(9)
    one_by_one = [[risk(row, weights).item() for row in block] for block in costs]
    assert risk(costs, weights).numpy() == near(one_by_one)
    assert risk(costs[0, 0], weights.expand(4, 9)).numpy() == near([one_by_one[0][0]] * 4)


@pytest.mark.parametrize("hidden", [torch.inf, -torch.inf, 1e30, -1e30, 1e4])
def test_a_zero_weight_hides_any_cost(risk, hidden):
    costs = torch.tensor([1.0, hidden, 2.0, 4.0], requires_grad=True)
    weights = torch.tensor([1.0, 0.0, 2.0, 4.0], requires_grad=True)
    value = risk(costs, weights)
    value.backward()
    assert value.item() == near(risk([1.0, 2.0, 4.0], [1, 2, 4]))
    assert costs.grad.isfinite().all() and costs.grad[1] == pytest.approx(0, abs=1e-6)
    expected = riskrl.influence(risk, [1.0, 2.0, 4.0], [1, 2, 4]) / 7
    assert weights.grad[[0, 2, 3]].numpy() == pytest.approx(expected.numpy(), abs=1e-4)


def test_constant_costs_have_no_influence(risk):
    assert riskrl.influence(risk, [3.0] * 7).numpy() == near([0.0] * 7)


def test_lists_arrays_and_tensors_agree_and_keep_their_precision(risk):
    values = [3, 1, 4, 1, 5, 9, 2]
    expected = risk(torch.tensor(values, dtype=torch.float64))
    for given_as in (values, np.array(values)[::-1], torch.tensor(values)):
        assert risk(given_as).item() == near(expected)
    assert risk(torch.tensor(values).float()).dtype == torch.float32


def test_no_tensor_is_made_on_the_default_device(risk):
    costs, weights = torch.randn(9), torch.rand(9)
    with torch.device("meta"):
        elsewhere = riskrl.influence(risk, costs, weights)
    assert torch.equal(elsewhere, riskrl.influence(risk, costs, weights))


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu(risk):
    costs, weights = torch.randn(3, 50, dtype=torch.float64), torch.rand(3, 50)
    assert risk(costs.cuda(), weights).cpu().numpy() == near(risk(costs, weights))
    on_gpu = riskrl.influence(risk, costs.cuda(), weights.cuda())
    assert on_gpu.cpu().numpy() == near(riskrl.influence(risk, costs, weights))


@pytest.mark.cuda
def test_cuda_agrees_where_the_best_outcomes_weigh_nothing(risk):
    costs, weights = torch.randn(40, 300).double().sort().values, torch.rand(40, 300).double()
    weights[:, :100] = 0
    assert risk(costs.cuda(), weights).cpu().numpy() == near(risk(costs, weights))
    assert riskrl.influence(risk, costs.cuda(), weights.cuda()).isfinite().all()


def test_a_shortfall_form_gives_the_same_value(risk):
    if (form := risk.shortfall()) is None:
        pytest.skip("no shortfall form")
    costs = torch.randn(11, dtype=torch.float64)
    thresholds = torch.cat([costs, torch.linspace(-6, 6, 24_001)]).unsqueeze(-1)
    least = (form.cash * thresholds + form.loss(costs - thresholds)).mean(-1).min()
    assert least.item() == near(risk(costs))


@pytest.mark.parametrize(
    ("costs", "weights", "cause"),
    [
        ([1.0, float("nan")], None, "NaN"),
        ([1.0, float("nan")], [1, 0], "NaN"),
        ([1.0, float("inf")], None, "infinite"),
        ([], None, "empty"),
        (["a"], None, "numbers"),
        ([1.0, 2.0], [1, -1], "negative"),
        ([1.0, 2.0], [0, 0], "zero"),
        ([1.0, 2.0], [1, float("nan")], "NaN"),
        ([1.0, 2.0], [1], "shape"),
        ([[1.0, 2.0]] * 2, [[1, 1]] * 3, "shape"),
    ],
)
def test_bad_samples_name_the_cause(risk, costs, weights, cause):
    with pytest.raises(ValueError, match=cause):
        risk(costs, weights)
