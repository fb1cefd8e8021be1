"""Allocating from prices, and hedging."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, stats

import riskrl
from riskrl import CVaR, Hedging, Portfolio
from riskrl.collectors.source import EnvSource
from riskrl.evaluation.baselines import baselines_of
from riskrl.problem import Problem
from riskrl.report.evaluation import evaluation_text
from tests.toys import Target, same_weights

train = partial(riskrl.train, quiet=True, eval_episodes=20_000)


def history(days=500, seed=0):
    shocks = np.random.default_rng(seed).standard_t(4, (days, 3)) * [0.004, 0.008, 0.016]
    prices = 50 * np.exp((shocks + np.array([0, 0.0005, 0.003])).cumsum(0))
    return pd.DataFrame(prices, pd.bdate_range("2020-01-01", periods=days), ["A", "B", "C"])


def test_one_period_reaches_the_linear_programmes_least_cvar():
    prices = history()
    returns = prices.pct_change().to_numpy()[1:]
    count = len(returns)
    least = optimize.linprog(
        [0, 0, 0, 1, *[10 / count] * count],
        np.hstack([-returns, -np.ones((count, 1)), -np.eye(count)]),
        np.zeros(count),
        [[1, 1, 1, 0, *[0] * count]],
        [1],
        [(0, 1)] * 3 + [(None, None)] + [(0, None)] * count,
    ).fun
    agent = train(Portfolio(prices, "2030-01-01", 1, 1), CVaR(0.1), steps=600_000)
    assert CVaR(0.1)(-returns @ agent.act([1.0])).item() == pytest.approx(least, rel=0.01)
    low, high = agent.result["interval"]
    assert agent.result["periods"] == count and high - low > 0.2 * least  # 499 days, not 20,000


def test_held_out_prices_reach_nothing_and_training_prices_must_stay():
    agents, prices = [], history()
    for name, future in (("a", 1), ("b", np.linspace(0.2, 9, 100)[:, None])):
        prices.iloc[400:] *= future
        prices.to_csv(f"{name}.csv")
        agents.append(train(Portfolio(f"{name}.csv", fee=0.001), CVaR(0.2), steps=5000, out=name))
    assert same_weights(*agents) and agents[0].result["risk"] == agents[1].result["risk"]
    history(seed=1).to_csv("a.csv")
    with pytest.raises(ValueError, match="not those that this run was trained on"):
        riskrl.resume("a", steps=9000)
    with pytest.raises(ValueError, match="not held out"):
        riskrl.evaluate("b", env={"train_until": "2020-06-01"})


def test_the_backtest_matches_a_hand_calculation_and_names_a_winning_baseline():
    prices = history()
    prices.iloc[400:, 2] = prices.iloc[399, 2] * 0.99 ** np.arange(1, 101)  # the favourite crashes
    prices.to_csv("p.csv")
    train(Portfolio("p.csv", every=5, horizon=1, fee=0.01), "mean", steps=100_000, out="run")
    report = riskrl.evaluate("run")
    marks = prices.to_numpy()[399::5]
    wealth, held, path = 1.0, np.zeros(3), [1.0]
    for growth in marks[1:] / marks[:-1]:
        wealth *= (1 - 0.01 * np.abs(1 / 3 - held).sum()) * growth.mean()
        held, path = growth / growth.sum(), [*path, wealth]
    even = report["paths"]["equal weights"]
    assert even["wealth"] == pytest.approx(wealth, rel=1e-5) and report["episodes"] == 20
    assert even["drawdown"] == pytest.approx(max(1 - path / np.maximum.accumulate(path)), rel=1e-5)
    assert "A baseline wins: equal weights" in evaluation_text(report) and len(report["plots"]) == 2


def test_a_limit_is_met_closely_with_cash():
    market = Portfolio(horizon=1, cash=True, drifts=[0.24], volatilities=[0.2])
    shortfall = 1 - np.exp(0.02) * stats.norm.cdf(stats.norm.ppf(0.1) - 0.2 / 12**0.5) / 0.1
    agent = train(market, "mean", constraint=(CVaR(0.1), 0.04), eval_episodes=200_000)
    assert agent.result["constraint"]["verdict"] == "met"
    assert agent.act([1.0])[0] == pytest.approx(0.04 / shortfall, rel=0.05)


def test_pathwise_reaches_a_closed_form():
    # The total is normal: 3 (a - 1)^2 + 0.7979 sqrt(3) a is 1.2228 at best, without memory.
    settings = {"learner": {"constant": True, "updates": 100}, "steps": 200_000}
    assert train(Target(), CVaR(0.5), **settings).result["risk"] == pytest.approx(1.2228, rel=0.03)


@pytest.mark.parametrize(
    ("name", "risk"), [("no hedge", 0.1028), ("delta", 0.033), ("Whalley-Wilmott", 0.0539)]
)
def test_the_known_risks_of_the_classic_hedges(name, risk):
    env = Hedging()
    costs = EnvSource(Problem(env, CVaR(0.1))).play(baselines_of(env)[name], 50_000).costs
    assert CVaR(0.1)(costs).item() == pytest.approx(risk, rel=0.015)


@pytest.mark.parametrize("model", ["black_scholes", "heston"])
def test_unhedged_calls_and_puts_keep_parity(model):
    costs = []
    for option in ("call", "put"):
        torch.manual_seed(0)
        env = Hedging(option, model, strike=0.95)
        source = EnvSource(Problem(env, CVaR(0.1)))
        costs.append(source.play(baselines_of(env)["no hedge"], 50_000).costs)
    assert (costs[0] - costs[1]).mean().item() == pytest.approx(0.05, abs=1e-3)
    assert (costs[0].minimum(costs[1]).abs() < 1e-5).all()


def test_the_learned_hedge_beats_delta():
    train("hedging", CVaR(0.1), steps=2e6, out="run")
    report = riskrl.evaluate("run")
    assert {row["winner"] for row in report["baselines"]} == {"policy"}
    assert report["indifference_price"] == report["risk"] < 0.0326
