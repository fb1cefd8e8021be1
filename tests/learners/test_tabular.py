import gymnasium
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import riskrl
from riskrl import CVaR, Entropic, Tabular
from riskrl.config import presets
from riskrl.learners.tabular.episodic import Evidence
from riskrl.training.build import Settings, build
from tests.solvers.test_known_values import TINY

ORDER = ["rsvi", "rsvi2", "rodi_rep", "rodi_model_free", "rodi"]


def planned(learner, env, risk, radius):
    """The first step's values, when the counts give the true model."""
    built, _ = build(Settings(env, risk, learner=learner, objective="nested"))
    prob = env.table(env.horizon).prob
    counts = {"counts": prob.expand(env.horizon, 1, *prob.shape), "regret": torch.zeros(1)}
    built.start_from(None, {"_extra_state": counts}, 0)
    model = built.world.counts.tallies
    evidence = Evidence(model, model, np.full(model.shape[:-1], radius))
    with np.errstate(all="ignore"):
        return built.plan(evidence, np.random.default_rng(0))[0, 0]


def tiny():
    env = Tabular(*TINY, 3, start=[1 / 3] * 3)
    env.cost_range = (0.0, 1.0)
    return env


@pytest.mark.parametrize(
    ("learner", "risk", "radius", "values"),
    [
        (
            "rsvi",
            Entropic(1),
            0.02,
            [0.3609370349, 0.2683331327, 0.507992762, 0.4881286938, 1.6566645459, 1.2831905253],
        ),
        (
            "rsvi2",
            Entropic(1),
            0.02,
            [0.3911108847, 0.2977015079, 0.536974718, 0.5152259388, 1.6780722113, 1.3077268631],
        ),
        (
            "rodi_rep",
            Entropic(1),
            0.02,
            [0.6207556111, 0.5472368956, 0.7383757913, 0.7206297624, 1.7469247496, 1.4059669256],
        ),
        (
            "rodi_model_free",
            Entropic(1),
            0.02,
            [0.6865029573, 0.5684660111, 0.8030513086, 0.7406104406, 1.7636004581, 1.4262042353],
        ),
        (
            "rodi",
            Entropic(1),
            0.02,
            [0.7117213817, 0.6087723268, 0.8278768732, 0.7782569074, 1.794114404, 1.4643727677],
        ),
        (
            "ovi_drm",
            CVaR(0.3),
            0.18,
            [0.6368888889, 0.3, 0.7866666667, 0.5191111111, 1.8755555556, 1.1568888889],
        ),
    ],
)
def test_known_optimistic_plans(learner, risk, radius, values):
    assert planned(learner, tiny(), risk, radius).ravel() == pytest.approx(values, abs=1e-9)


@pytest.mark.parametrize("aversion", [0.8, -0.8])
@pytest.mark.parametrize("seed", range(3))
def test_plans_are_ordered_and_exact_without_a_radius_for_any_costs(seed, aversion):
    rng, risk = np.random.default_rng(seed), Entropic(aversion)
    arrays = rng.dirichlet([1] * 4, (4, 2)), rng.integers(-4, 5, (4, 2, 4)) / 2
    env = Tabular(*arrays, 4, terminal=[3] * (seed > 0))
    truth = riskrl.solve(env, risk).optimum
    for learner in ORDER:
        assert planned(learner, env, risk, 0.0)[0].min() == pytest.approx(truth)
    values = [planned(learner, env, risk, 0.05)[0].min() for learner in ORDER[1:]]
    assert (np.diff([*values, truth]) > -1e-9).all()


@pytest.mark.parametrize("learner", [*ORDER, "posterior_sampling"])
def test_caution_is_learnt_where_costs_are_random_and_large(learner):
    # The gamble has the better mean, -70 against -50, and the worse entropic risk.
    transitions = [[[0, 1, 0], [0, 0.7, 0.3]], *[[[0, 1, 0]] * 2] * 2]
    costs = np.zeros((3, 2, 3))
    costs[0] = [[0, -50, 0], [0, -400, 700]]
    settings = presets.preset("learner", learner) | {"replicas": 3}
    agent = riskrl.train(
        Tabular(transitions, costs, 2), Entropic(0.002), learner=settings, steps=600
    )
    assert agent.act(0) == 0 and agent.result["gap"] == pytest.approx(0, abs=1e-9)
    assert 0 < agent.result["regret"] < 300 * 100
    tags = EventAccumulator(str(agent.folder)).Reload().Tags()["scalars"]
    assert {"regret/mean", "regret/deviation"} <= set(tags)


def test_regret_counts_each_episodes_exact_gap():
    env = Tabular([[[1.0]] * 2], [[0.0, 1.0]], horizon=1)
    result = riskrl.train(env, "mean", learner="posterior_sampling", steps=50).result
    assert result["regret"] == 0  # costs are known, and there is nothing else to learn
    built, _ = build(Settings("rapids", Entropic(0.7), learner="rodi"))
    law = riskrl.cost_distribution("rapids", [2] * 5)
    gap = Entropic(0.7)(law.costs, law.weights).item() - 3.1366619914
    assert built.world.truth.regret(np.full((1, 8, 5), 2)) == pytest.approx([gap])


def test_q_learning_finds_the_discounted_optimum():
    env, settings = Tabular(*TINY), {"objective": "nested", "discount": 0.8}
    agent = riskrl.train(env, CVaR(0.3), learner="q_learning", steps=300_000, **settings)
    assert [agent.act(state) for state in range(3)] == [0, 0, 1]
    stored = torch.load(max(agent.folder.glob("checkpoints/*")))["learner"]["_extra_state"]
    truth = [1.9, 2.0657142857, 2.0, 2.340952381, 3.4114285714, 3.0142857143]
    assert stored["values"].flatten().tolist() == pytest.approx(truth, abs=0.08)


def test_states_need_not_be_numbered():
    agent = riskrl.train(riskrl.Betting(rounds=2), "mean", learner="rodi", steps=2000)
    assert agent.act([16.0]) >= 7 and agent.result["risk"] < -20


def test_an_unlucky_start_does_not_rule_the_best_action_out():
    # Pay 1, or toss a coin for 0 or 1.4. Half of the replicas lose their first toss.
    env = riskrl.Tabular([[[1, 0], [0.5, 0.5]]] * 2, [[[1, 1], [0, 1.4]]] * 2, horizon=1)
    learner = presets.preset("learner", "rodi") | {"replicas": 40}
    result = riskrl.train(env, "mean", learner=learner, steps=1000, eval_episodes=10).result
    assert result["regret"] < 10  # each replica that is stuck adds 300 / 40


class Crossing(gymnasium.Env):
    """No table. Each of three legs costs 2 by the road, or N(1, 0.1) by the ford, which sweeps one
    in four away at a cost of 4.6. The last leg's ford is safe."""

    observation_space = gymnasium.spaces.Tuple(
        [gymnasium.spaces.Discrete(4, start=1), gymnasium.spaces.MultiBinary(1)]
    )
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.leg = 1
        return (1, np.zeros(1, np.int8)), {}

    def step(self, action):
        swept = action == 1 and self.leg < 3 and self.np_random.random() < 0.25
        cost = (4.6 if swept else self.np_random.normal(1, 0.1)) if action else 2
        self.leg += 1
        return (self.leg, np.array([swept], np.int8)), -cost, self.leg == 4, False, {}


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        ("rodi", {}),
        ("rsvi2", {"max_steps": 3}),
        ("rodi_model_free", {"max_steps": 3}),
        ("posterior_sampling", {"max_steps": 30}),
        ("q_learning", {}),
    ],
)
def test_an_env_without_a_table_is_learnt_by_stepping_it(learner, settings):
    env, risk = riskrl.GymEnv(Crossing, **settings), Entropic(0.5)
    assert risk([1.0, 4.6], [0.75, 0.25]) > 2.6  # and the ford's mean is 1.9
    more = {"discount": 0.99, "objective": "nested"} if learner == "q_learning" else {}
    agent = riskrl.train(env, risk, learner=learner, steps=1500, eval_episodes=50, **more)
    assert [agent.act((leg, [0])) for leg in (1, 2, 3)] == [0, 0, 1]
    assert "regret" not in agent.result

    best = riskrl.solve(riskrl.fit_model(agent.folder), risk)
    assert best.optimum == pytest.approx(5, abs=0.05)
    assert [best.agent.act((leg, [0])) for leg in (1, 2, 3)] == [0, 0, 1]


def test_continuous_observations_are_refused():
    with pytest.raises(ValueError, match="needs discrete states"):
        riskrl.train("CartPole-v1", "mean", learner="rodi")
