from functools import partial

import pytest
import torch

import riskrl
from riskrl import CVaR, Tabular
from riskrl.collectors.source import EnvSource
from riskrl.learners.base import iterate
from riskrl.learners.replay.improvement import expected_value
from riskrl.risk.influence import gradients
from riskrl.training.build import Settings, build
from tests.solvers.test_known_values import TINY
from tests.toys import Target, mean_deviation

train = partial(riskrl.train, objective="nested", quiet=True, eval_episodes=1000)


@pytest.mark.parametrize("risk", [CVaR(0.3), riskrl.MeanSemideviation(), riskrl.Entropic(2)])
def test_the_dynamic_policy_gradient_matches_finite_differences(risk):
    chance, cost = (torch.tensor(array, dtype=torch.float64) for array in TINY)
    logits, discount = torch.randn(2, 3, dtype=torch.float64, requires_grad=True), 0.8
    policy, value = logits.detach().softmax(0), torch.zeros(3, dtype=torch.float64)
    for _ in range(200):
        outcomes = cost.unsqueeze(-1) + discount * value
        value = (policy * risk(outcomes, chance).T).sum(0)
    worst_case = torch.einsum("as,san->sn", policy, gradients(risk, outcomes, chance)[0])
    visits = torch.linalg.inv(torch.eye(3) - discount * worst_case)[0]
    (gradient,) = torch.autograd.grad(
        visits @ expected_value(logits, risk(outcomes, chance).T), logits
    )

    def exact(moved):
        chances = moved.detach().softmax(0).T
        return riskrl.nested_risk(
            Tabular(*TINY), risk, lambda _, seen, __: chances[seen[:, 0].long()], discount
        )

    step = 1e-5 * torch.randn_like(logits)
    assert (exact(logits + step) - exact(logits - step)) / 2 == pytest.approx(
        (gradient * step).sum().item(), rel=1e-4
    )


@pytest.mark.parametrize(("critic", "steps"), [("branching", 700_000), ("one_transition", 40_000)])
@pytest.mark.draws
def test_both_critics_find_the_cautious_policy_of_an_endless_problem(critic, steps):
    env = Tabular(*TINY, start=[1 / 3] * 3)  # so that the action in every state matters
    agent = train(env, CVaR(0.3), discount=0.8, learner={"critic": critic}, steps=steps)
    assert [agent.act(state, reward) for state, reward in [(0, 0), (1, 99), (2, -99)]] == [0, 0, 1]
    assert agent.result["risk"] == pytest.approx((1.9 + 2.0 + 3.0142857143) / 3)
    assert agent.result["gap"] < 1e-9
    assert agent.result["static"]["risk"] < 3.0142 and (agent.folder / "plots/policy.png").exists()


@pytest.mark.parametrize(("critic", "steps"), [("branching", 4e5), ("one_transition", 25_000)])
def test_a_continuous_action_and_its_estimated_value(critic, steps):
    # At tail 0.5 a step costs (a - 1)^2 + 0.7979 a, which is least at 0.601, for 0.6387.
    agent = train(Target(), CVaR(0.5), learner={"critic": critic}, steps=steps)
    assert agent.act([0.0])[0] == pytest.approx(0.601, abs=0.08)
    assert agent.result["risk"] == pytest.approx(3 * 0.6387, rel=0.05)
    assert "estimate" in agent.result["method"] and agent.result["optimum"] is None


def test_the_portfolio_finds_the_best_constant_mix():
    agent = train(riskrl.Portfolio(horizon=2), CVaR(0.5), steps=6e5)
    assert agent.act([1.0]) == pytest.approx([0.773, 0.166, 0.062], abs=0.05)


@pytest.mark.parametrize(("tail", "optimum"), [(1, -0.1628), (0.8, -0.0434), (0.2, -0.00003)])
def test_the_grid_solver_knows_stat_arb(tail, optimum):
    best = riskrl.solve("stat_arb", CVaR(tail), "nested")
    assert (
        best.optimum == pytest.approx(optimum, abs=min(best.error + 5e-5, 4e-4))
        and best.error < 3e-3
    )


def test_the_grid_solver_scores_a_policy():
    # Hold 1 for a step: 0.005 to buy, 0.5 at the end, and a price move that is 0 on average.
    buy = riskrl.nested_risk(riskrl.StatArb(1), CVaR(0.5), lambda _, seen, __: 1 + 0 * seen[:, 0])
    assert buy == pytest.approx(0.505 + 0.7979 * 0.06975, abs=2e-3)


def test_a_users_measure_qualifies_and_others_are_refused_with_the_reason():
    assert train("coin", mean_deviation, steps=50_000).result["optimum"] > 0
    with pytest.raises(ValueError, match="not monotone; use objective=static"):
        train("coin", "mean_std")
    with pytest.raises(ValueError, match="use learner=actor_critic"):
        train("coin", "cvar", learner="ppo")


def test_a_static_learner_serves_where_the_objectives_agree():
    result = train(Target(), "mean", learner="ppo", steps=2000).result
    assert result["risk"] == result["mean"] and result["objective"] == "static"


@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_critic_learns_targets_that_are_all_alike(offset):
    arms = riskrl.Arms([[offset, offset + 1], [offset + 0.3, offset + 0.6]])
    settings = Settings(
        arms, riskrl.CVaR(0.5), learner="actor_critic", objective="nested", steps=300_000
    )
    learner, _ = build(settings)
    for done in range(0, 300_000, 3000):
        value = iterate(learner, EnvSource(learner.problem), done).metrics["critic/nested_value"]
    assert value == pytest.approx(offset + 0.6, abs=0.05 + 1e-3 * offset)
