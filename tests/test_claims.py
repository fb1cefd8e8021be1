"""What is called exact, guaranteed or met is so, and no limit of riskrl's changes an answer."""

import math
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import riskrl
from riskrl import CVaR, GymEnv, Mean, Tabular
from riskrl.objectives.budgeted import BudgetedObjective
from riskrl.problem import Problem
from riskrl.report.summary import summary
from tests.toys import Paying

train = partial(riskrl.train, steps=200, quiet=True)


class Icier(FrozenLakeEnv):
    def step(self, action):
        return super().step(action)


@pytest.mark.parametrize(
    "env",
    [
        lambda: wrappers.TransformReward(gymnasium.make("Taxi-v4"), lambda r: r + 180 * (r == 20)),
        lambda: wrappers.TimeLimit(Icier(), 9),
    ],
)
def test_no_table_is_trusted_behind_an_unknown_wrapper_or_step(env):
    with pytest.raises(ValueError, match="table"):
        riskrl.solve(env(), Mean())


class Listed(Paying):
    """Its table says that nothing is ever paid, but one step in 3,000 costs 1,000."""

    observation_space = spaces.Discrete(1)
    P, initial_state_distrib = [[[(1, 0, 0, True)]] * 2], (1,)

    def reset(self, *, seed=None, options=None):
        self.time, self.rare = 0, seed > 2000 and seed % 3000 == 0
        return 0, {}

    def cost(self, action):
        return 1000 * self.rare

    def observation(self):
        return 0


def test_a_table_is_not_believed_against_the_runs_own_episodes():
    result = train(Listed(1), "mean", constraint=(CVaR(0.05), 1), eval_episodes=20_000).result
    assert not result["exact"] and result["constraint"]["verdict"] != "met"
    assert "rules out" in " ".join(result["notes"])


def test_a_table_is_solved_for_the_users_limit_in_place_of_the_envs():
    assert riskrl.solve(GymEnv("Taxi-v4", max_steps=300), Mean()).optimum == pytest.approx(-7.93)


def test_a_multiple_of_the_mean_is_solved_as_one():
    assert riskrl.solve("stat_arb", 2 * Mean()).optimum == pytest.approx(-0.325, abs=2e-3)


def test_an_endless_problem_is_solved_to_its_end_or_refused():
    env = Tabular([[[1.0]]], [[1.0]])
    assert riskrl.cost_distribution(env, [0], 0.997).costs.item() == pytest.approx(1 / 0.003)
    assert riskrl.solve(env, CVaR(0.5), discount=0.997).optimum == pytest.approx(1 / 0.003)
    with pytest.raises(ValueError, match="still going"):
        riskrl.solve(env, Mean())
    with pytest.raises(ValueError, match="too large"):
        riskrl.solve(riskrl.RiverSwim(horizon=10**9), Mean())


class Billed(Paying):
    def cost(self, action):
        return 100 * (self.time == self.length)


def test_scoring_plays_on_past_the_cut_of_training():
    result = train(Billed(1200), "mean", constraint=("mean", 5), eval_episodes=4).result
    assert (result["risk"], result["constraint"]["verdict"]) == (100, "violated")


def test_episodes_that_never_end_give_no_verdict(monkeypatch):
    monkeypatch.setattr("riskrl.problem._LONGEST_SCORED", 1500)
    agent = train(Billed(None), "mean", constraint=("mean", 5), eval_episodes=40)
    assert agent.result["constraint"]["verdict"] == "undecided"
    assert "Costs of the first 1,000 steps" in summary(agent.result, agent.folder)


class Steady(riskrl.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    max_steps, cost_range = 5, (0, 0.1)

    def reset(self, noise):
        return 0 * noise

    def step(self, state, action, noise):
        return state, 0.1 + 0 * noise[:, 0], None


class Timed(Paying):
    def step(self, action):
        observation, reward, over, _, info = super().step(action)
        return observation, reward, False, over, info


@pytest.mark.parametrize(
    ("env", "discount", "value"),
    [(Timed(5), 1, 5), (GymEnv(Paying(None), max_steps=5), 0.9, 4.0951), (Steady(), 1, 0.5)],
)
def test_a_nested_value_ends_where_the_episodes_end(env, discount, value):
    steps = 50_000 if isinstance(env, Steady) else 2000
    settings = {"discount": discount, "eval_episodes": 100, "steps": steps}
    result = train(env, CVaR(0.5), objective="nested", **settings).result
    assert result["risk"] == pytest.approx(value, rel=2e-3)


def test_a_nested_value_is_not_that_of_the_first_steps_alone():
    class Late(Steady):
        max_steps = cost_range = None

        def step(self, state, action, noise):
            over = state[:, 0] >= 1100
            return state + 1, 1 + 5000.0 * over, over

    result = train(Late(), riskrl.VaR(0.5), objective="nested", steps=4000, eval_episodes=20).result
    assert result["mean"] == 6101 and result["risk"] is None and "outlast" in result["method"]


def test_a_range_of_float32_costs_holds_and_a_false_one_loses_its_guarantee():
    assert train(Steady(), "mean", eval_episodes=50).result["guaranteed"]
    result = train(GymEnv(Listed(1), totals=(0, 1)), "mean", eval_episodes=20_000).result
    assert not result["guaranteed"] and "declared range" in " ".join(result["notes"])


class Gamble(riskrl.Env):
    """Five times over: pay 1, or else nothing but for a loss of 20 one time in 1,000."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    horizon, chance = 5, 0.001

    def reset(self, noise):
        return 0 * noise

    def step(self, state, action, noise):
        return (
            state,
            (20.0 * ((noise[:, 0] - 0.4).abs() < self.chance / 2)).where(action == 1, 1),
            None,
        )


class Wild(Gamble):
    def step(self, state, action, noise):
        return state, 5 * torch.special.ndtri(noise[:, 0]), None


@pytest.mark.parametrize(
    ("critic", "steps", "chance"), [("branching", 2e6, 0.001), ("one_transition", 20_000, 0.01)]
)
def test_nested_risk_sees_a_rare_outcome(critic, steps, chance, monkeypatch):
    monkeypatch.setattr(Gamble, "chance", chance)
    settings = {"learner": {"critic": critic}, "steps": steps, "eval_episodes": 2000}
    result = train(Gamble(), riskrl.Entropic(1), objective="nested", **settings).result
    assert result["mean"] == 5 and result["risk"] == pytest.approx(5, abs=0.01)


def test_a_continuous_action_weighs_a_rare_outcome():
    class Speed(Gamble):
        action_space = spaces.Box(0, 1, (1,))

        def step(self, state, action, noise):
            return state, 10.0 * (noise[:, 0] < 0.002 * action[:, 0] ** 2) - action[:, 0], None

    # A step is worth log(1 + 0.002 a^2 (e^7 - 1)) / 0.7 - a, which is least at 0.17.
    agent = train(Speed(), riskrl.Entropic(0.7), objective="nested", steps=5e6, eval_episodes=100)
    assert agent.act([0.0])[0] == pytest.approx(0.17, abs=0.07)


@pytest.mark.parametrize(
    ("env", "risk", "critic", "discount"),
    [
        (Wild(), riskrl.Entropic(1), "branching", 1),
        (Wild(), riskrl.Entropic(1), "one_transition", 1),
        ("speed_limit", CVaR(0.1), "one_transition", 0.98),
    ],
)
def test_a_nested_value_that_cannot_be_checked_is_not_given(env, risk, critic, discount):
    settings = {"learner": {"critic": critic}, "discount": discount, "eval_episodes": 200}
    agent = train(env, risk, objective="nested", steps=3000, **settings)
    assert agent.result["risk"] is None and "no value" in summary(agent.result, agent.folder)
    assert riskrl.write_report(agent.folder).exists()


class Cued(riskrl.Env):
    """Three times over, repeat a cue that is shown beside 1e6. Each step costs `offset` more."""

    observation_space, action_space = spaces.Box(0, 2e6, (1,)), spaces.Discrete(2)
    horizon = 3

    def __init__(self, offset=0.0, silent=0):
        self.offset, self.silent, self.steps = offset, silent, 0

    def reset(self, noise):
        return 1e6 + (noise < 0.5) * float(self.steps >= self.silent)

    def step(self, state, action, noise):
        self.steps += len(state)
        missed = (action != state[:, 0] - 1e6).double()
        return self.reset(noise), self.offset + missed + (1000 * noise[:, 0].double()) % 1, None


@pytest.mark.parametrize(
    ("learner", "steps"), [("ppo", 60_000), ("distributional", 4000), ("actor_critic", 300_000)]
)
def test_neither_a_large_offset_nor_a_late_cue_hides_what_matters(learner, steps):
    objective = "nested" if learner == "actor_critic" else "static"
    settings = {"learner": learner, "steps": steps, "objective": objective, "eval_episodes": 2000}
    agent = train(Cued(1e6, 0.15 * steps), CVaR(0.5), **settings)
    assert agent.result["mean"] - 3e6 == pytest.approx(1.5, abs=0.1)
    assert "3000001." in summary(agent.result, agent.folder)


def test_a_multiplier_sees_the_variance_of_long_episodes():
    limits = (riskrl.Constraint(riskrl.Variance(), 100),)
    objective = BudgetedObjective(Problem(Steady(), Mean(), constraints=limits))
    assert not any(
        objective.multiplier.steer(x.expand(2, 1), 0.3) for x in 47 * torch.randn(30).double()
    )
    assert objective.multiplier.levels > 1


def test_a_missing_end_of_an_interval_is_null_in_json_and_infinite_in_python():
    agent = train(Wild(), riskrl.Entropic(1), eval_episodes=20_000)
    assert agent.result["interval"][1] == math.inf
    assert "Infinity" not in (agent.folder / "result.json").read_text()


def test_wide_observations_and_many_actions_fit_in_memory():
    class Wide(Steady):
        observation_space, action_space = spaces.Box(0, 1, (10_000,)), spaces.Discrete(100_000)

        def reset(self, noise):
            return noise.expand(-1, 10_000)

    assert train(Wide(), "mean", steps=20, eval_episodes=400).result["risk"] == pytest.approx(0.5)
    Wide.max_steps = 1000
    with pytest.raises(ValueError, match=r"lower env\.max_steps"):
        train(Wide(), "mean")


@pytest.mark.parametrize("env", ["courier", "hedging", "portfolio", "riskrl/Coin-v0"])
def test_a_callers_default_dtype_changes_nothing(env):
    usual = train(env, "cvar", eval_episodes=20)
    torch.set_default_dtype(torch.float64)
    try:
        agent = train(env, "cvar", eval_episodes=20)
        action = agent.act(agent.policy.observation_space.sample(), np.zeros(1))
    finally:
        torch.set_default_dtype(torch.float32)
    assert agent.result["risk"] == usual.result["risk"]
    assert agent.policy.action_space.contains(action)
