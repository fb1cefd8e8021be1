"""Measures against hand calculations, closed forms and independent optimisers."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import riskrl
from riskrl import CVaR, Entropic, EVaR, VaR, influence

HUNDRED = list(range(1, 101))
NORMAL = 1 + 2 * stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
Z90 = stats.norm.ppf(0.9)


@pytest.mark.parametrize(
    ("risk", "costs", "expected"),
    [
        (CVaR(0.1), [0] * 95 + [100] * 5, 50),
        (CVaR(0.25), [1, 2, 3, 4, 5, 6, 20], 14),
        (CVaR(0.07), HUNDRED, 97),
        (CVaR(0.29), HUNDRED, 86),
        (CVaR(0.01), list(range(1, 11)), 10),
        (CVaR(0.2), [10, -1, -2, -3, -4], 10),
        (CVaR(0.5), [[1, 2, 3, 4], [10, 20, 30, 80]], [3.5, 55]),
        (CVaR(0.5), [-1e30, -1e30, 1, 2], 1.5),
        (Entropic(1), [1000, 1001, 1002], 1001.30899),
        (Entropic(1e-8), torch.tensor([1.0, 2.0, 3.0]), 2),
        (Entropic(0), [1, 2, 6], 3),
        (riskrl.MeanStd(), [3, 3, 3, 3], 3),
        (riskrl.MeanSemideviation(), [3, 3, 3, 3], 3),
        (EVaR(0.2), [0, 1, 5], 5),
        (EVaR(1), [0, 1, 5], 2),
        (riskrl.Gini(1), [0, 4], 3),
        (riskrl.Power(0.5), [0, 0, 0, 4], 2),
        (riskrl.RDEU(torch.sqrt, lambda x: x**3), [0, 0, 0, 2], 4),
        (0.5 * riskrl.Mean() + CVaR(0.5) * 2, [1, 2, 3, 4], 8.25),
        (sum([riskrl.Mean(), riskrl.Variance()]), [1, 3], 3),
    ],
)
def test_values_by_hand(risk, costs, expected):
    assert risk(costs).tolist() == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("risk", "expected"),
    [
        (CVaR(0.1), 1 + 2 * stats.norm.pdf(Z90) / 0.1),
        (VaR(0.1), 1 + 2 * Z90),
        (riskrl.MeanCVaR(0.1, 0.25), 1 + 0.5 * stats.norm.pdf(Z90) / 0.1),
        (riskrl.MeanSemideviation(), 1 + 2 / math.sqrt(2)),
        (riskrl.MeanStd(3), 7),
        (riskrl.MeanVariance(0.5), 3),
        (Entropic(0.5), 2),
        (Entropic(-0.5), 0),
        (EVaR(0.5), 1 + 2 * math.sqrt(2 * math.log(2))),
        (riskrl.Wang(0.7), 2.4),
        (riskrl.DualPower(2), 1 + 2 / math.sqrt(math.pi)),
        (riskrl.Spectral(lambda u: 2 * u), 1 + 2 / math.sqrt(math.pi)),
        (riskrl.Gini(0.5), 1 + 1 / math.sqrt(math.pi)),
        (riskrl.OCE(lambda x: x + x**2 / 2), 3),
    ],
)
def test_closed_forms_for_a_normal_cost(risk, expected):
    assert risk(NORMAL).item() == pytest.approx(expected, abs=2e-3)


def test_var_picks_the_right_order_statistic_at_every_level():
    for weights in (None, torch.full((100,), 0.01)):
        assert [VaR(k / 100)(HUNDRED, weights).item() for k in range(1, 100)] == HUNDRED[-2::-1]


@given(st.integers(0, 10_000), st.floats(0.02, 0.98))
def test_cvar_solves_its_linear_programme_and_evar_its_minimisation(seed, tail):
    rng = np.random.default_rng(seed)
    costs, weights = rng.normal(size=9), rng.dirichlet(np.ones(9))
    bounds = [(0, w / tail) for w in weights]
    programme = optimize.linprog(-costs, A_eq=np.ones((1, 9)), b_eq=[1], bounds=bounds)
    assert CVaR(tail)(costs, weights).item() == pytest.approx(-programme.fun, abs=1e-7)

    def bound(t):
        return t * (special.logsumexp(costs / t, b=weights) - math.log(tail))

    least = optimize.minimize_scalar(bound, bounds=(1e-9, 50), options={"xatol": 1e-10}).fun
    assert EVaR(tail)(costs, weights).item() == pytest.approx(least, abs=1e-6)


def test_entropic_sees_a_very_unlikely_disaster():
    assert Entropic(1)([0, 100], [1, 1e-30]).item() == pytest.approx(100 + math.log(1e-30))


def test_a_sample_past_the_limit_of_torch_quantile():
    assert CVaR(0.1)(torch.zeros(2**24 + 1)).item() == 0


def test_a_million_float32_weights_lose_no_accuracy():
    costs = torch.arange(1_000_000.0)
    assert CVaR(0.01)(costs, torch.full_like(costs, 1e-6)).item() == pytest.approx(994_999.5, abs=1)


def test_influences_match_their_formulas():
    z = torch.randn(25, dtype=torch.float64)
    assert torch.allclose(influence(riskrl.Mean(), z), z - z.mean())
    square = (z - z.mean()) ** 2
    assert torch.allclose(influence(riskrl.Variance(), z), square - square.mean())
    excess = (z - z.sort().values[-3]).relu() / 0.1
    assert torch.allclose(influence(CVaR(0.1), z), excess - excess.mean())


@pytest.mark.parametrize("count", [10, 20, 50, 100])
@pytest.mark.parametrize("tail", [0.1, 0.2, 0.3, 0.5])
def test_with_a_whole_count_in_the_tail_influence_uses_a_true_quantile(count, tail):
    z = torch.randn(count, dtype=torch.float64).sort(descending=True).values
    u, k = influence(CVaR(tail), z), round(tail * count)
    threshold = z[0] - tail * (u[0] - u[-1])
    assert z[k] - 1e-9 <= threshold <= z[k - 1] + 1e-9
    assert torch.allclose(u - u[-1], (z - threshold).relu() / tail)


def test_a_tied_tail_has_no_influence():
    assert influence(CVaR(0.2), [0] * 6 + [5] * 4).tolist() == [0] * 10


def test_influence_outside_the_sample():
    u = influence(CVaR(0.5), [1, 2, 3, 10], [1, 1, 1, 0])
    assert u[3].item() == pytest.approx((10 - 2 - 1 / 3) / 0.5)


def test_the_semideviation_gradient_keeps_its_factor_of_a_half():
    t = torch.tensor(0.2).logit().requires_grad_()
    deviation = riskrl.MeanSemideviation() + -1 * riskrl.Mean()
    deviation([0.0, 1.0], torch.stack([1 - t.sigmoid(), t.sigmoid()])).backward()
    assert t.grad.item() == pytest.approx(0.07155, abs=1e-5)


def test_var_is_trained_through_a_window():
    z = torch.randn(500)
    assert not influence(VaR(0.1), z).any()
    assert influence(VaR(0.1).smoothed(500), z)[z.argmax()] > 0


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: CVaR(0), "worst 5%"),
        (lambda: CVaR(95), "worst 5%"),
        (lambda: CVaR("0.1"), "tail"),
        (lambda: CVaR(float("nan")), "tail"),
        (lambda: CVaR(alpha=0.05), "tail=0.05"),
        (lambda: VaR(1), "tail"),
        (lambda: riskrl.MeanCVaR(0.1, 2), "weight"),
        (lambda: Entropic(float("inf")), "aversion"),
        (lambda: riskrl.Distortion(lambda s: 1 - s), "increase"),
        (lambda: riskrl.Spectral([1, -2]), "negative"),
        (lambda: riskrl.Spectral([0, 0]), "zero"),
        (lambda: riskrl.OCE(torch.sin), "convex"),
        (lambda: riskrl.OCE(lambda x: 2 * x), "slope"),
        (lambda: influence(CVaR, [1.0]), "instance"),
    ],
)
def test_bad_parameters_name_the_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@given(
    st.integers(0, 10**6),
    st.sampled_from([(1,), (7,), (3, 90), (2, 2, 1500)]),
    st.sampled_from([0.001, 0.05, 0.3, 1.0]),
    st.sampled_from([None, "each", "shared", "sparse"]),
)
def test_the_quick_path_equals_the_general_one(seed, shape, tail, weighting):
    torch.manual_seed(seed)
    costs = (10 * torch.randn(shape, dtype=torch.float64)).round(decimals=seed % 2)
    weights = weighting and torch.rand(shape[-1:] if weighting == "shared" else shape)
    if weighting == "sparse":
        weights[..., 1:] *= weights[..., 1:] > 0.5
    for risk in (riskrl.CVaR(tail), riskrl.VaR(tail / 2), riskrl.Wang(0.5)):
        general = risk(costs.clone().requires_grad_(), weights)
        assert torch.allclose(risk(costs, weights), general, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("size", [100, 5000])
def test_the_quick_path_lets_no_bad_cost_through(bad, size):
    costs = torch.randn(size).index_fill(0, torch.tensor(3), bad)
    for risk, weights in [
        (riskrl.CVaR(0.1), None),
        (riskrl.CVaR(0.1), [1] * size),
        (riskrl.Wang(1), None),
    ]:
        with pytest.raises(ValueError, match="costs contain"):
            risk(costs, weights)
