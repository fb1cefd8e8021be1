from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import riskrl
from riskrl import CVaR
from riskrl.learners.critic import advantages
from riskrl.rollout import Steps
from tests.toys import CoinThenGamble, mean_deviation, play

train = partial(riskrl.train, quiet=True, eval_episodes=20_000)


def steps_of(episode, time):
    return Steps(torch.tensor(episode), torch.tensor(time), *[None] * 5)


def test_a_target_bootstraps_within_an_episode_and_not_past_its_end():
    steps, values = steps_of([0, 1, 0], [0, 0, 1]), torch.tensor([3.0, 4.0, 10.0])
    targets = values + advantages(steps, torch.ones(3), values, discount=0.9, trace=0.0)
    assert targets.tolist() == [10, 1, 1]
    returns = values + advantages(steps, torch.ones(3), values, discount=0.9, trace=1.0)
    assert returns.tolist() == pytest.approx([1.9, 1, 1])
    assert steps.last_rows().tolist() == [2, 1]


def lock(scale):
    """Four right moves in a row win; at first so few do that the worst tail is flat."""
    transitions, costs = np.zeros((6, 3, 6)), np.zeros((6, 3, 6))
    transitions[..., 5] = 1
    for state in range(4):
        transitions[state, state % 3] = np.eye(6)[state + 1]
    costs[3, 0, 4] = -scale
    return riskrl.Tabular(transitions, costs, horizon=4, terminal=[4, 5])


@pytest.mark.parametrize(
    ("risk", "scale"),
    [(CVaR(0.1), 1e-3), (CVaR(0.1), 1e3), (riskrl.EVaR(0.1), 1), (riskrl.VaR(0.2), 1)],
)
def test_a_flat_tail_does_not_stall_it_in_any_units(risk, scale):
    assert train(lock(scale), risk, steps=60_000).result["risk"] == pytest.approx(-scale)


def test_a_safe_policy_found_early_is_not_lost():
    # At this length the last policy swims under every budget, and scores about -0.045.
    assert train("river_swim", CVaR(0.2), steps=1_500_000).result["risk"] == pytest.approx(-0.1)


def test_one_cvar_run_serves_other_tails():
    train(CoinThenGamble(), CVaR(0.75), steps=200_000, out="run")
    env = riskrl.GymView(CoinThenGamble())
    assert set(play(riskrl.load("run", tail=0.05), env, 100)) & {4, 0} == {0}
    assert riskrl.load("run").with_tail(0.75).plan == riskrl.load("run").plan
    with pytest.raises(ValueError, match="risk=cvar"):
        train("three_assets", "mean_cvar", steps=100).with_tail(0.5)


def test_a_run_on_a_finite_problem_is_scored_exactly():
    agent = train("betting", CVaR(0.2), steps=300_000, eval_episodes=100_000)
    result = agent.result
    assert result["exact"] and result["optimum"] == pytest.approx(-6.8918, abs=1e-4)
    assert result["gap"] == pytest.approx(result["risk"] - result["optimum"])
    assert result["risk"] < -3  # following the risk's own gradient stalls near -1
    assert result["sampled"]["risk"] == pytest.approx(result["risk"], abs=0.3)
    totals = play(agent, gymnasium.make("riskrl/Betting-v0"), 200)
    assert np.isin(totals, riskrl.cost_distribution("betting", agent).costs).all()


@pytest.mark.parametrize("env", ["guarded_maze", "inventory", "FrozenLake-v1"])
def test_simulation_agrees_with_the_exact_distribution(env):
    agent = train(env, "mean", steps=20_000, eval_episodes=1000)
    law = riskrl.cost_distribution(env, agent)
    spread = riskrl.Variance()(law.costs, law.weights).sqrt().item()
    exact = (law.costs @ law.weights).item()
    assert agent.result["sampled"]["mean"] == pytest.approx(
        exact, abs=4 * spread / 1000**0.5 + 1e-6
    )


def test_a_reachable_limit_is_met_by_a_mix_of_assets():
    agent = train("three_assets", "mean", constraint=(CVaR(0.1), 2), eval_episodes=None)
    assert agent.result["constraint"]["verdict"] == "met"
    # Buying A2 with chance 0.215 and else A3 is best, for a mean of -3.215.
    assert agent.result["mean"] < -3.215 * 0.95
    assert "constraint/multiplier" in EventAccumulator(str(agent.folder)).Reload().Tags()["scalars"]


@pytest.mark.parametrize("risk", [CVaR(0.1), riskrl.Variance(), mean_deviation])
def test_an_unreachable_limit_is_violated(risk):
    result = train(CoinThenGamble(), "mean", constraint=(risk, -20), steps=10_000).result
    assert result["constraint"]["verdict"] == "violated"


def test_doing_nothing_a_flat_tail_and_a_thin_tail_are_said():
    def notes(env, tail, steps):
        return " ".join(train(env, CVaR(tail), steps=steps).result["notes"])

    assert "doing nothing" in notes(riskrl.Betting(rounds=1, win=0.3), 0.2, 50_000)
    coin = riskrl.Tabular(np.full((2, 2, 2), 0.5), np.tile([0, 1], (2, 2, 1)), horizon=1)
    assert "tail is flat" in notes(coin, 0.2, 1000)
    assert "too thin for the batch" in notes("three_assets", 0.002, 1000)


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=6),
    st.sampled_from([0.5, 1.0]),
    st.sampled_from([0.0, 0.9, 1.0]),
)
def test_advantages_are_the_discounted_sums_of_later_surprises(lengths, discount, trace):
    rows = sorted((time, episode) for episode, n in enumerate(lengths) for time in range(n))
    time, episode = torch.tensor(rows).T
    costs, values = torch.randn(2, len(rows), dtype=torch.float64)
    value, expected = dict(zip(rows, values.tolist(), strict=True)), {}
    for (t, e), cost in reversed(list(zip(rows, costs.tolist(), strict=True))):
        surprise = cost + discount * value.get((t + 1, e), 0) - value[t, e]
        expected[t, e] = surprise + discount * trace * expected.get((t + 1, e), 0)
    found = advantages(Steps(episode, time, *[None] * 5), costs, values, discount, trace)
    assert found.tolist() == pytest.approx([expected[row] for row in rows], abs=1e-7)
