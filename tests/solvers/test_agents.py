"""The solvers' agents, scored by other code than found them."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import riskrl
from riskrl import Chance, Constraint, CVaR, Mean
from riskrl.collectors.source import EnvSource
from riskrl.problem import Problem
from riskrl.solvers import lattice
from riskrl.solvers.model import Model
from tests.solvers.test_enumeration import NESTABLE, SHORTFALL, discounts, random_problem, seeds


def risk_of(env, agent, risk):
    totals = riskrl.cost_distribution(env, agent)
    return risk(totals.costs, totals.weights).item()


@settings(max_examples=20)
@given(seeds, st.sampled_from(SHORTFALL), discounts)
def test_the_agent_reaches_the_static_optimum(seed, risk, discount):
    best = riskrl.solve(env := random_problem(seed, 4), risk, discount=discount)
    assert risk_of(env, best.agent, risk) == pytest.approx(best.optimum, abs=1e-7)


@settings(max_examples=8)
@given(seeds, st.sampled_from(SHORTFALL[1:4]))
def test_so_does_that_of_the_lattice(seed, risk):
    env = random_problem(seed, 6, whole=True)
    best = lattice.lattice_optimum(Model(Problem(env, risk)), risk.shortfall())
    assert risk_of(env, best.agent, risk) == pytest.approx(best.optimum, abs=1e-7)


@settings(max_examples=8)
@given(seeds, st.sampled_from(NESTABLE), st.sampled_from([3, None]))
def test_the_agent_reaches_the_nested_optimum(seed, risk, horizon):
    best = riskrl.solve(env := random_problem(seed, horizon), risk, "nested", 0.5)
    assert riskrl.nested_risk(env, risk, best.agent) == pytest.approx(best.optimum)


def test_among_equal_risks_the_agent_takes_the_better_mean():
    # One in two loses 10 at once, which decides the CVaR. The others may then gain 1 or not.
    transitions = [[[0, 0.5, 0.5]] * 2, [[0, 1, 0]] * 2, [[0, 0, 1]] * 2]
    costs = np.zeros((3, 2, 3))
    costs[0, :, 1], costs[2, 1] = 10, -1
    env = riskrl.Tabular(transitions, costs, 2)
    assert risk_of(env, riskrl.solve(env, CVaR(0.2)).agent, Mean()) == pytest.approx(4.5)


def test_the_agent_within_limits_mixes_plans_and_remembers_two_signals():
    rng = np.random.default_rng(3)
    costs = {name: rng.integers(0, 4, (3, 2, 3)) for name in ("main", "wear", "heat")}
    env = riskrl.Tabular(rng.dirichlet([1] * 3, (3, 2)), costs, 4)
    free = riskrl.solve(env, Mean())
    limits = (Constraint(CVaR(0.3), 7.5, "wear"), Constraint(Chance(6), 0.3, "heat"))
    best = riskrl.solve(env, Mean(), constraint=list(limits))
    assert best.optimum > free.optimum + 0.1 and len(best.agent.plan.shares) > 1
    problem = Problem(env, Mean(), constraints=limits)
    torch.manual_seed(0)
    main, wear, heat = EnvSource(problem).play(best.agent, 200_000).signals
    assert main.mean().item() == pytest.approx(best.optimum, abs=0.02)
    assert CVaR(0.3)(wear) < 7.53 and Chance(6)(heat) < 0.305


def test_a_solved_run_loads_scores_and_exports():
    env = riskrl.Betting(rounds=3)
    best = riskrl.solve(env, CVaR(0.3), out="best")
    assert risk_of(env, riskrl.load("best"), CVaR(0.3)) == pytest.approx(best.optimum)
    low, high = riskrl.evaluate("best", eval_episodes=4000)["interval"]
    assert low <= best.optimum <= high
    riskrl.export("best", "best.pt2")
    inputs = torch.tensor([[16.0]]), torch.zeros(1).double(), torch.zeros(1, 4).double()
    assert torch.export.load("best.pt2").module()(*inputs)[0] == best.agent.act([16.0])


def test_a_grid_of_continuous_actions_has_no_agent():
    with pytest.raises(ValueError, match="train an agent"):
        riskrl.solve("stat_arb", Mean(), "nested", out="best")
