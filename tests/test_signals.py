"""Any number that a step reports can be minimised or limited, and none is made up."""

import json
import shlex
from decimal import Decimal
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import riskrl
from riskrl import Chance, Constraint, CVaR, GymEnv, Mean
from riskrl.envs.signals import read
from riskrl.evaluation.evaluate import score_costs
from riskrl.problem import Problem
from riskrl.report.command import command_for
from riskrl.training.store import Run

train = partial(riskrl.train, quiet=True, steps=300, eval_episodes=40)


class Engine(gymnasium.Env):
    """Four steps. Full power pays 3, burns 2 of fuel, and overheats half of the time."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, form="info", skips=False):
        self.form, self.skips = form, skips

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, full):
        self.time += 1
        hot, reward, over = self.np_random.random() < 0.5 and full, 1 + 2 * full, self.time == 4
        info = {"fuel": np.float32([2 * full]), "heat": np.bool_(hot), "gear": "3"}
        if self.skips and not hot:
            del info["heat"]
        if self.form == "six":
            return 0, reward, float(hot), over, False, {}
        if self.form == "vector":
            return 0, np.array([reward, -1.0 * hot]), over, False, {}
        return 0, reward, over, False, info | ({"cost": int(hot)} if self.form == "cost" else {})


def replay(agent, episodes):
    """Plain Python: the totals of minus the reward, the fuel and the heat."""
    env, totals = Engine(), np.zeros((episodes, 3))
    for seed, total in enumerate(totals):
        (observation, info), reward, over = env.reset(seed=seed), 0.0, False
        agent.reset()
        while not over:
            observation, reward, over, _, info = env.step(agent.act(observation, reward, info))
            total += -reward, info["fuel"][0], info["heat"]
    return totals.T


@pytest.mark.parametrize(
    ("env", "signal"),
    [
        (GymEnv(Engine), "heat"),
        (GymEnv(Engine, workers=1, width=32), "heat"),
        (GymEnv(Engine, {"form": "six"}), "cost"),
        (GymEnv(Engine, {"form": "vector"}), "reward.1"),
    ],
)
def test_each_kind_of_signal_is_read_as_a_cost(env, signal):
    # The least mean of the heat is 0; a random policy has 1.
    result = train(env, "mean", signal=signal, steps=2000, eval_episodes=1000).result
    assert (result["signal"], result["risk"]) == (signal, 0)
    assert result["baselines"][0]["mean"] == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize(
    ("settings", "keys", "cause"),
    [
        ({"form": "cost"}, {"constraint": ("cvar", 3)}, "constraint.signal=cost, or .*=main"),
        ({"form": "six"}, {"constraint": [("mean", 1, "cost"), ("mean", 3)]}, "constraint2.signal"),
        ({"skips": True}, {"signal": "heat"}, "no number for the signal 'heat'"),
        ({}, {"constraint": ("mean", 1, "gear")}, "no signal 'gear', only fuel, heat, main"),
        ({"form": "vector"}, {}, "signal=reward.0"),
        ({}, {"constraint": ("chance", 5, "heat")}, "0.01 is 1%"),
    ],
)
def test_a_signal_that_is_unclear_or_missing_is_refused_before_work(settings, keys, cause):
    with pytest.raises(ValueError, match=cause):
        train(GymEnv(Engine, settings), "mean", out="run", **keys)
    assert not Path("run").exists()


def test_two_limits_hold_in_a_plain_replay_and_in_the_export():
    # Using full power until the first overheating, and at most three times, pays 7.5 on average.
    limits = [Constraint(Chance(1), 0.05, "heat"), Constraint(CVaR(0.2), 6.5, "fuel")]
    agent = train(Engine, "mean", constraint=limits, steps=32_000, eval_episodes=2000, out="run")
    result, (main, fuel, heat) = agent.result, replay(agent, 600)
    assert all(x["interval"][0] < x["limit"] for x in result["constraints"])
    assert result["constraint"] == result["constraints"][0] and result["mean"] < -7.2
    assert main.mean() == pytest.approx(result["mean"], abs=0.25)
    assert (heat > 1).mean() < 0.07 and CVaR(0.2)(fuel) < 6.7
    paid = result["incurred"]["heat"]
    assert 0 < paid["training"] < 2.1 * paid["episodes"] == 2.1 * 8000 and paid["trials"] > 0
    tags = EventAccumulator("run").Reload().Tags()["scalars"]
    assert {"constraint/risk", "constraint2/risk", "constraint2/multiplier"} <= set(tags)
    assert riskrl.evaluate("run", signal="fuel")["mean"] == pytest.approx(fuel.mean(), abs=0.3)

    riskrl.export("run", "a.pt2")
    program, zero = torch.export.load("a.pt2").module(), torch.zeros(1).double()
    for seed, hot in enumerate([0.0, 1.0] * 3):
        memory, info, actions = torch.zeros(1, 7).double(), {"heat": hot, "fuel": 2.0}, []
        torch.manual_seed(seed)
        for _ in range(4):
            action, memory = program(torch.zeros(1, 1), zero, memory, zero.new_tensor([[hot, 2]]))
            actions.append(int(action))
        agent.reset()
        torch.manual_seed(seed)
        assert actions == [agent.act(0, 0.0, info) for _ in range(4)]
    with pytest.raises(ValueError, match=r"heat, fuel .* act\(observation, reward, info\)"):
        agent.act(0, 1.0)


class Boiler(riskrl.Env):
    """One step. A setting a pays a, and wears a (1 + U) and heats a^2."""

    observation_space = action_space = spaces.Box(0, 1, (1,))
    horizon, differentiable, cost_signals = 1, True, ("wear", "main", "heat")

    def reset(self, noise):
        return 0 * noise

    def step(self, state, action, noise):
        return state, torch.cat([action * (1 + noise), -action, action.square()], 1), None


@pytest.mark.parametrize(
    ("wear", "heat", "best"), [((CVaR(0.2), 0.95), 0.49, 0.5), ((Chance(1), 0.3), 0.09, 0.3)]
)
def test_pathwise_keeps_to_the_tighter_of_two_limits(wear, heat, best):
    limits = [(*wear, "wear"), (Mean(), heat + 1e-4, "heat")]
    agent = train(Boiler, "mean", constraint=limits, steps=300_000, eval_episodes=50_000)
    assert agent.result["mean"] == pytest.approx(-best, rel=0.02)


def test_pathwise_limits_a_chance():
    # The wear exceeds 1 with the chance 2 - 1 / a.
    limit = Constraint(Chance(1), 0.2, "wear")
    result = train(Boiler, "mean", constraint=limit, steps=600_000, eval_episodes=50_000).result
    assert result["mean"] == pytest.approx(-1 / 1.8, rel=0.02)


@pytest.mark.parametrize(("count", "verdict"), [(1, "met"), (5, "undecided")])
def test_verdicts_hold_jointly_and_a_chance_has_its_exact_interval(count, verdict):
    limits = (Constraint(Chance(), 0.01, "heat"),) * count
    totals = torch.zeros(1 + count, 400).double()  # with no hit, 400 episodes only just suffice
    result = score_costs(Problem(Boiler(), Mean(), constraints=limits), totals, 0.95)
    (found, *_), upper = result.constraints, stats.beta.isf(0.025 / count, 1, 400)
    assert found["interval"] == pytest.approx([0, upper]) and found["verdict"] == verdict


@pytest.mark.draws
def test_the_command_line_takes_several_limits_and_prints_them_back(run):
    common = "train", "env=courier", "env.horizon=5", "risk=mean", "steps=300", "eval_episodes=50"
    first = "constraint=cvar", "constraint.limit=9", "constraint.signal=main"
    second = "constraint2=chance", "constraint2.limit=0.5", "constraint2.signal=cost"
    printed = run(*common, *first, *second, "out=a")
    assert "on Chance(above=0.0) of cost is met" in printed and "Training incurred" in printed
    listed = "[{risk:cvar,limit:9,signal:main},{risk:chance,limit:0.5,signal:cost}]"
    run(*common, f"constraint={listed}", "out=b")
    run(*shlex.split(command_for(config := Run("a").read_config()))[1:], "out=c")
    assert [Run(x).read_config() | {"out": "a"} for x in "bc"] == [config] * 2
    assert "of cost is" in run("evaluate", "a") and run("resume", "a", "steps=600")
    assert json.loads(run("evaluate", "a", "--json"))["constraints"][1]["signal"] == "cost"
    assert "Chance(above=0.0) of cost" in riskrl.write_report("a").read_text("utf-8")


@pytest.mark.parametrize("learner", ["actor_critic", "rodi", "distributional"])
def test_other_learners_minimise_a_named_column(learner):
    env = riskrl.Tabular([[[1], [1]]], {"wear": [[0, 1]], "cost": [[3, 2]]}, horizon=2)
    objective, steps = ("static", 1500) if learner == "distributional" else ("nested", 4000)
    agent = train(env, CVaR(0.5), signal="cost", learner=learner, objective=objective, steps=steps)
    assert [agent.result["risk"], agent.result["optimum"]] == pytest.approx([4, 4])
    assert riskrl.evaluate(agent.folder, env=env, signal="wear")["risk"] == 2


def test_a_stored_limit_without_a_signal_stays_on_the_main_cost():
    train(GymEnv(Engine, {"form": "cost"}), "mean", constraint=("mean", -3, "main"), out="run")
    config = Run("run").read_config()
    del config["signal"], config["constraint"]["signal"]  # as format 2 has it
    Run("run").write_config(config)
    assert riskrl.evaluate("run")["constraint"]["risk"] <= -4


@pytest.mark.parametrize("kind", [Decimal, np.int8, torch.tensor, lambda x: np.array([[x]])])
def test_a_number_of_any_type_is_read(kind):
    assert read(["fuel", "main"], kind(3), {"fuel": kind(2)}) == [2, -3]


def test_a_velocity_task_counts_the_steps_above_its_threshold():
    class Runner(Engine):
        def step(self, full):
            return *super().step(full)[:4], {"x_velocity": self.time / 2}

    env = riskrl.VelocityCost(Runner(), threshold=1.0)
    env.reset(seed=0)
    assert [env.step(0)[4]["cost"] for _ in range(4)] == [0, 0, 1, 1]
