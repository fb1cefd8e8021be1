import cvxpy as cp
import pytest
import torch

import riskrl
from riskrl import CVaR, Envelope
from riskrl.risk.influence import gradients


def mean(xi, p):
    return [xi == 1]


def cvar(xi, p):
    return [xi <= 10]


def semideviation(xi, p):
    h = cp.Variable(xi.size, nonneg=True)
    return [xi == 1 + h - p @ h, p @ cp.square(h) <= 1]


PAIRS = [
    (mean, riskrl.Mean()),
    (cvar, CVaR(0.1)),
    (semideviation, riskrl.MeanSemideviation()),
    (lambda xi, p: [xi >= 0.5, xi <= 4], riskrl.MeanCVaR(1 / 7, 0.5)),
]


@pytest.mark.parametrize(("constraints", "closed"), PAIRS)
@pytest.mark.parametrize(("shape", "scale"), [((3, 7), 1), ((300,), 1000), ((12,), 1e-3)])
def test_value_and_both_gradients_match_the_closed_form(constraints, closed, shape, scale):
    costs, weights = scale * torch.randn(shape).double(), torch.rand(shape).double() + 0.1
    risk = Envelope(constraints)
    assert (risk(costs, weights) - closed(costs, weights)).abs().max() < 1e-5 * scale
    pairs = zip(gradients(risk, costs, weights), gradients(closed, costs, weights), strict=True)
    for (found, truth), unit in zip(pairs, (1, scale), strict=True):
        assert (found - truth).abs().max() < 1e-5 * unit


@pytest.mark.parametrize(("constraints", "closed"), PAIRS[1:3])
def test_a_large_sample_and_a_zero_weight(constraints, closed):
    risk, costs = Envelope(constraints), torch.randn(30_000).double()
    assert risk(costs).item() == pytest.approx(closed(costs).item(), abs=1e-5)
    assert (riskrl.influence(risk, costs) - riskrl.influence(closed, costs)).abs().mean() < 2e-3
    outside = [0.0, 1.0, 2.0, 5.0], [5.0, 4.0, 0.5, 0.0]
    assert riskrl.influence(risk, *outside) == pytest.approx(
        riskrl.influence(closed, *outside), rel=1e-2
    )


@pytest.mark.parametrize(("constraints", "asset"), [(mean, 1), (cvar, 2), (semideviation, 2)])
def test_it_buys_the_same_asset(constraints, asset):
    learner = {"_target_": "riskrl.Reinforce", "updates": 30, "rate": 0.01}
    settings = {"learner": learner, "steps": 45_000, "eval_episodes": 500}
    assert riskrl.train("three_assets", Envelope(constraints), **settings).act([0.0]) == asset


def test_the_nested_solver_takes_it():
    found, truth = (riskrl.solve("coin", r, "nested").optimum for r in (Envelope(cvar), CVaR(0.1)))
    assert found == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        (lambda xi, p: [xi <= 0.5], "empty"),
        (lambda xi, p: [p @ cp.square(xi) >= 2], "not convex"),
        (lambda xi, p: xi <= 2, "a list"),
    ],
)
def test_a_bad_set_is_named(constraints, cause):
    with pytest.raises(ValueError, match=cause):
        Envelope(constraints)


def test_a_solver_that_stops_early_gives_no_figure(monkeypatch):
    risk, solve = Envelope(semideviation), cp.Problem.solve
    monkeypatch.setattr(cp.Problem, "solve", lambda *args, **keys: solve(*args, **keys, max_iter=1))
    with pytest.raises(ValueError, match="solver failed"):
        risk([0, 1, 5, 9])
