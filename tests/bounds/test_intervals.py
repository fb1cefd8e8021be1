"""Expected values come from linear and convex programmes over the ball, or from 40-digit sums."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import riskrl
from riskrl import CVaR, DualPower, Entropic, confidence_interval
from riskrl.evaluation.bounds import band, extremes, lipschitz
from riskrl.evaluation.bounds.estimates import estimate
from riskrl.evaluation.bounds.interval import valid_methods
from tests.toys import mean_deviation

SAMPLE = [0.42, 0.05, 0.71, 0.3, 0.18, 0.9, 0.3, 0.55, 0.12, 0.64]
UNIT = (0, 1)


@pytest.mark.parametrize(
    ("risk", "method", "radius", "bounds"),
    [
        (CVaR(0.25), "dkw", 0.15, (0.618, 0.96)),
        (CVaR(0.5), "dkw", 0.05, (0.584, 0.702)),
        (CVaR(0.1), "dkw", 0.15, (0.675, 1.0)),
        (DualPower(3), "dkw", 0.15, (0.49214375, 0.80683)),
        (Entropic(3), "dkw", None, (0.1827408197, 0.8265262402)),
        (Entropic(-3), "dkw", None, (0.1126141668, 0.641297923)),
        (CVaR(0.25), "wasserstein", 0.03, (0.652, 0.892)),
        (CVaR(0.25), "wasserstein", 0.12, (0.404, 1.0)),
        (Entropic(3), "wasserstein", 0.046, (0.4263397032, 0.6366821949)),
        (riskrl.Variance(), "dkw", 0.15, (0.0236146429, 0.1427)),
        (riskrl.MeanStd(2), "dkw", 0.15, (0.6911243582, 1.2180141611)),
        (Entropic(3), "band", None, (0.2219210165, 0.8327195178)),
        (CVaR(0.6), None, None, (0.2582142659, 0.8994220147)),
        (Entropic(3), None, None, (0.2725971962, 0.8051652206)),
    ],
)
def test_known_bounds(risk, method, radius, bounds):
    found = confidence_interval(risk, SAMPLE, 0.9, UNIT, method, radius)
    assert found == pytest.approx(bounds, abs=1e-9)


@pytest.mark.parametrize(
    ("risk", "local", "overall", "wasserstein"),
    [
        (CVaR(0.3), 1.9333333333, 1 / 0.3, 1 / 0.3),
        (Entropic(3), 2.0864550804, math.expm1(3) / 3, math.exp(3)),
        (DualPower(3), 1.737525, 3, 3),
        (riskrl.Variance(), 1, 1, 2),
    ],
)
def test_known_lipschitz_constants(risk, local, overall, wasserstein):
    atoms = torch.tensor([0, *sorted(SAMPLE), 1], dtype=torch.float64)
    best = extremes.masses(
        extremes.sup_ball((torch.arange(12).double() / 10).clamp(max=1), 0.15)[0]
    )
    assert lipschitz.constant(risk, atoms, best, UNIT, False).item() == pytest.approx(
        local, abs=1e-9
    )
    assert lipschitz.constant(risk, atoms, None, UNIT, False).item() == pytest.approx(overall)
    assert lipschitz.constant(risk, atoms, None, UNIT, True).item() == pytest.approx(wasserstein)


def test_known_calibrations():
    assert band.stays_below(np.array([0.2, 0.35, 0.5, 0.7, 0.9])) == pytest.approx(
        0.23311375, abs=1e-9
    )
    found = [band.calibrate(10, 0.05, tail, upper) for tail in (1, 0.6) for upper in (True, False)]
    assert found == pytest.approx([0.0079433767] * 2 + [0.0236914657, 0.0082417444], abs=1e-9)
    assert 0.975 * 0.000532918 < band.calibrate(1000, 0.025, 1.0, True) <= 0.000532918


@pytest.mark.parametrize(("count", "tail"), [(1500, 1.0), (6000, 0.2), (3000, 0.05)])
def test_a_band_holds_by_the_exact_recursion_and_wastes_little(count, tail):
    assert (
        0.975 <= band.stays_below(band.ceilings(np.arange(count) + 1, count, 0.025, tail)) < 0.997
    )
    assert (
        0.975
        <= band.stays_below(1 - band.floors(np.arange(count) + 1, count, 0.025, tail)[::-1])
        < 0.997
    )


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=30),
    st.sampled_from([CVaR(0.3), Entropic(2), DualPower(2), riskrl.Mean()]),
)
def test_the_methods_nest_around_the_estimate(costs, risk):
    chains = ("dkw", "llc", "glc"), ("dkw", "wasserstein", "llc_wasserstein", "glc_wasserstein")
    for chain in chains:
        low = high = risk(costs).item()
        for method in chain:
            below, above = confidence_interval(risk, costs, 0.9, UNIT, method)
            assert below <= low + 1e-6 and above >= high - 1e-6
            low, high = below, above


@pytest.mark.parametrize(
    "risk",
    [CVaR(0.2), Entropic(4), Entropic(-4), riskrl.VaR(0.3), riskrl.MeanStd(), mean_deviation],
)
def test_guaranteed_bounds_cover_on_atoms(risk):
    costs, chances, rng = [0, 0.8, 1], [0.5, 0.44, 0.06], np.random.default_rng(0)
    truth = float(riskrl.risk.base.as_risk(risk)(costs, chances))
    found = [
        confidence_interval(risk, rng.choice(costs, 40, p=chances), 0.8, UNIT) for _ in range(40)
    ]
    assert np.mean([low - 1e-9 <= truth <= high + 1e-9 for low, high in found]) >= 0.8


def test_the_default_is_under_half_as_wide_as_dkw():
    costs = np.random.default_rng(0).beta(2, 5, 1000)
    default, dkw = (
        np.ptp(confidence_interval(CVaR(0.05), costs, 0.95, UNIT, m)) for m in (None, "dkw")
    )
    assert default < dkw / 2


@pytest.mark.parametrize("risk", [CVaR(0.05), Entropic(3), riskrl.MeanStd(), riskrl.Wang(0.5)])
def test_a_large_sample_is_bounded_closely(risk):
    truth = risk(stats.beta(2, 5).ppf((np.arange(200_000) + 0.5) / 200_000)).item()
    low, high = confidence_interval(
        risk, np.random.default_rng(1).beta(2, 5, 120_000), support=UNIT
    )
    assert low < truth < high < low + 0.02


def test_no_bound_is_invented_without_a_support():
    costs = np.random.default_rng(0).lognormal(size=500)
    low, high = confidence_interval(CVaR(0.1), costs)
    assert 3 < low < CVaR(0.1)(costs) and high == math.inf
    assert confidence_interval(riskrl.Mean(), costs) == (-math.inf, math.inf)
    assert np.isfinite(confidence_interval(riskrl.VaR(0.1), costs)).all()


def test_the_approximate_interval_covers_a_lognormal_tail():
    truth = math.exp(0.5) * stats.norm.sf(stats.norm.isf(0.05) - 1) / 0.05
    found = [estimate(CVaR(0.05), torch.randn(2000).double().exp()).interval() for _ in range(400)]
    assert np.mean([low < truth < high for low, high in found]) > 0.92


@pytest.mark.parametrize(
    ("risk", "options", "cause"),
    [
        (riskrl.VaR(0.1), {"method": "wasserstein"}, "not valid .* use band"),
        (riskrl.MeanStd(), {"method": "wasserstein"}, "not valid"),
        (riskrl.MeanSemideviation(2), {}, "use approximate"),
        (riskrl.Wang(1), {"method": "glc"}, "not valid"),
        (CVaR(0.1), {"method": "betting"}, "not valid"),
        (CVaR(0.1), {"support": (0, 0.5)}, "beyond the support"),
        (CVaR(0.1), {"support": (1, 0)}, "support must be"),
        (CVaR(0.1), {"level": 95}, "0.95"),
        (CVaR(0.1), {"support": None, "method": "llc"}, "finite support"),
    ],
)
def test_an_invalid_pairing_is_refused(risk, options, cause):
    with pytest.raises(ValueError, match=cause):
        confidence_interval(risk, SAMPLE, **{"support": UNIT} | options)


def test_rdeu_needs_a_convex_disutility_for_the_wasserstein_ball():
    assert "wasserstein" in valid_methods(riskrl.RDEU(torch.sqrt, lambda x: x.relu().square()))
    assert "wasserstein" not in valid_methods(riskrl.RDEU(torch.sqrt, torch.asinh))
