"""Logged episodes: written, read back, refused, and fitted with a model."""

import gymnasium
import numpy as np
import pytest
import torch
from scipy import stats

import riskrl
from riskrl import CVaR, Mean
from riskrl.data.log import read_log
from riskrl.envs.counts import Counts, Steps
from tests.solvers.test_agents import risk_of
from tests.solvers.test_enumeration import random_problem


def random_log(env, episodes, actions=None):
    """By Gymnasium's own loop."""
    rows, rng = [], np.random.default_rng(0)
    for seed in range(episodes):
        (obs, _), done = env.reset(seed=seed), False
        while not done:
            action = rng.integers(actions or env.action_space.n)
            after, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, reward, terminated, truncated))
            obs, done = after, terminated or truncated
    names = "observations", "actions", "rewards", "terminals", "timeouts"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def small():
    return {
        "observations": np.arange(12.0).reshape(6, 2),
        "actions": np.array([0, 1, 2, 0, 1, 2]),
        "rewards": np.ones(6),
        "terminals": np.array([0, 1, 0, 0, 0, 0], bool),
        "timeouts": np.array([0, 0, 0, 0, 0, 1], bool),
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.ones(5)}, "row 5 has no rewards"),
        ({"rewards": np.array([1, 1, 1, np.nan, 1, 1])}, "row 3 of rewards is NaN"),
        ({"observations": np.where(np.arange(12) == 9, np.inf, 0).reshape(6, 2)}, "row 4 of obs"),
        ({"timeouts": np.zeros(6)}, "from row 2 on never ends"),
        ({"terminals": np.arange(6)}, "row 2 of terminals is neither"),
        ({"actions": np.array([[0], [0, 1]] * 3, object)}, "rows of one shape"),
        ({"rewards": np.ones((6, 2))}, "one number a row"),
        ({"next_observations": np.ones((6, 3))}, "has the shape"),
    ],
)
def test_a_faulty_log_is_refused_by_its_row(change, message):
    np.savez("log.npz", **small() | change)
    with pytest.raises(ValueError, match=message):
        read_log("log.npz")


def test_a_log_must_fit_its_env():
    np.savez("log.npz", **small() | {"observations": np.array([0, 1, 2, 16, 3, 3])})
    with pytest.raises(ValueError, match=r"row 3 of observations lies outside Discrete\(16\)"):
        riskrl.fit_model("log.npz", env="FrozenLake-v1")


def test_evaluate_writes_the_steps_that_the_env_would_give():
    best = riskrl.solve("FrozenLake-v1", Mean(), out="run")
    riskrl.evaluate("run", log="log.npz", eval_episodes=60)
    log, table = dict(np.load("log.npz")), gymnasium.make("FrozenLake-v1").unwrapped.P
    names = "observations", "actions", "next_observations", "rewards", "terminals", "timeouts"
    for state, action, after, reward, terminal, timeout in zip(*map(log.get, names), strict=True):
        assert action == best.agent.act(state)
        assert timeout or (after, reward, terminal) in [x[1:] for x in table[state][action]]
        if terminal or timeout:
            best.agent.reset()
    read = read_log("log.npz")
    assert len(read.batch.final_obs) == 60 and read.horizon == 100
    assert read.batch.cost.sum() == -log["rewards"].sum() < 0
    with pytest.raises(ValueError, match="never overwritten"):
        riskrl.evaluate("run", log="log.npz")


def test_a_log_holds_the_runs_signals_and_its_continuous_actions():
    limit, env = (CVaR(0.5), 1, "cost"), riskrl.Courier(horizon=5, accident=0, wet=0.9)
    riskrl.train(env, Mean(), constraint=limit, steps=200, eval_episodes=10, out="run")
    riskrl.evaluate("run", log="log.npz", eval_episodes=30)
    batch = read_log("log.npz", ["rewards", "cost"]).batch
    assert torch.allclose(batch.cost[:, 0].float(), -batch.action[:, 0])
    assert set(batch.cost[:, 1].tolist()) == {0, 1}


@pytest.mark.parametrize("seed", [7])
def test_the_optimum_of_a_fitted_model_is_near_the_true_one(seed):
    env, risk = random_problem(seed, 4), CVaR(0.3)
    np.savez("log.npz", **random_log(riskrl.GymView(env), 600))
    fitted, truth = riskrl.solve(riskrl.fit_model("log.npz"), risk), riskrl.solve(env, risk).optimum
    gap = risk_of(env, "random", risk) - truth
    assert fitted.optimum == pytest.approx(truth, abs=0.15 * gap)
    assert risk_of(env, fitted.agent, risk) < truth + 0.05 * gap


def test_an_action_that_was_never_logged_is_never_taken():
    env = riskrl.Tabular([[[1.0]] * 3], [[2.0, 1.0, -5.0]], horizon=2)
    np.savez("log.npz", **random_log(riskrl.GymView(env), 20, actions=2))
    best = riskrl.solve(riskrl.fit_model("log.npz", env=env), Mean())
    assert best.optimum == 2 and best.agent.act(0) == 1


def test_clustered_costs_keep_their_mean_and_a_rare_disaster():
    rng, counts = np.random.default_rng(0), Counts((), 1, 1)
    costs = rng.permutation([*stats.norm.ppf((np.arange(5000) + 0.5) / 5000), *[100.0] * 5])
    for part in np.array_split(costs, 50):
        counts.add(Steps(*np.zeros((3, len(part)), int), part))
    atoms, weights = counts.cost[0, 0], counts.tallies[0, 0]
    assert len(atoms) < 40 and atoms @ weights == pytest.approx(costs.sum())
    for tail in (0.001, 0.01, 0.1):
        assert CVaR(tail)(atoms, weights).item() == pytest.approx(
            CVaR(tail)(costs).item(), rel=0.03
        )
