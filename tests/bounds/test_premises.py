"""Intervals on dependent rows and heavy tails."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import signal

import riskrl
from riskrl import CVaR, VaR, confidence_interval
from riskrl.evaluation.bounds.diagnostics import shows_dependence
from riskrl.evaluation.bounds.scores import scored


def coverage(samples, truth):
    ends = np.array([confidence_interval(CVaR(0.05), x, method="approximate") for x in samples])
    return np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]))


def test_overlapping_sums_are_covered_by_blocks(monkeypatch):
    monkeypatch.setattr("riskrl.evaluation.bounds.diagnostics._PERMUTATIONS", 5)
    days = np.random.default_rng(0).normal(size=(200, 5009))
    assert coverage(signal.lfilter(np.ones(10), 1, days)[:, 9:], 2.0627 * 10**0.5) >= 0.9


@pytest.mark.parametrize("index", [1.1, 1.5])
def test_a_tail_without_a_variance_has_no_upper_end(index):
    samples = 1 + np.random.default_rng(0).pareto(index, (40, 20_000))
    assert coverage(samples, index / (index - 1) * 20 ** (1 / index)) >= 0.92


def test_light_tails_and_rare_disasters_keep_their_upper_end():
    rng = np.random.default_rng(0)
    for _ in range(20):
        normal = rng.normal(size=5000)
        for costs in (normal, np.exp(normal / 2), normal + 100 * (rng.random(5000) < 0.005)):
            assert confidence_interval(CVaR(0.05), costs, method="approximate")[1] < math.inf


def test_dependence_shows_in_the_level_or_in_the_size_and_seldom_by_chance():
    rng = np.random.default_rng(0)
    slow = signal.lfilter([0.14], [1, -0.99], rng.normal(size=2000))
    assert shows_dependence(slow) and shows_dependence(np.exp(slow) * rng.normal(size=2000))
    assert not shows_dependence(np.sort(slow))
    assert sum(shows_dependence(1.0 * (rng.random(500) < p)) for p in [0.01, 0.5] * 100) <= 3
    with pytest.warns(UserWarning, match="no guarantee"):
        confidence_interval(CVaR(0.1), slow, support=(-9, 9))


def test_entropic_bounds_keep_their_digits_far_below_the_supports_end():
    costs = np.random.default_rng(0).uniform(62.8, 63.1, 1000)
    low, high = confidence_interval(riskrl.Entropic(1), costs, support=(0, 100))
    assert 62.9 < low < 62.954 < high


def test_a_disutility_that_starts_far_out_leaves_no_upper_end():
    risk = riskrl.RDEU(lambda s: s, lambda x: (x - 1e5).relu())
    assert confidence_interval(risk, np.zeros(100)) == (0, math.inf)


def test_a_thin_cvars_interval_starts_no_lower_than_vars():
    for costs in torch.randn(20, 40).double():
        cvar, var = (scored(risk, costs, None)["interval"] for risk in (CVaR(0.05), VaR(0.05)))
        assert cvar[0] >= var[0]


def test_a_dataframe_gets_a_figure_for_each_column():
    assert CVaR(0.5)(pd.DataFrame({"a": [1, 2, 3, 4], "b": [0, 0, 0, 2]})).tolist() == [3.5, 1]
