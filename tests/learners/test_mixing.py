"""Mixing plans within limits, on plans whose totals have a known distribution."""

from types import SimpleNamespace

import pytest
import torch

import riskrl
from riskrl import Chance, Constraint, CVaR, Mean
from riskrl.data.batch import Totals
from riskrl.policies.actor import Plan
from riskrl.policies.mlp import MLP
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.training.mixing import best_within_limits

ENV = riskrl.Tabular([[[1]]], dict.fromkeys(("main", "wear", "heat"), ((0,),)), horizon=1)


def source_of(constraints, plans):
    """A plan is a sure gain, and the chances of a wear and of a heat of 1."""
    problem = Problem(ENV, Mean(), constraints=tuple(constraints))
    source = SimpleNamespace(problem=problem, env_steps=0)

    def play(agent, episodes):
        source.env_steps += episodes
        gain, *chances = plans.get(agent.plan.contexts[0][0], (-9, 1, 1))  # any other is poor
        hits = torch.rand(2, episodes) < torch.tensor(chances).unsqueeze(-1)
        return Totals(torch.cat([torch.full((1, episodes), -gain), hits]).double(), episodes, 0)

    source.play = play
    return source


def new_policy():
    return Policy(ENV.observation_space, ENV.action_space, "auto", MLP)


def mixed(constraints, plans, steps=600_000):
    """The shares of one policy's plans."""
    source, policy = source_of(constraints, plans), new_policy()
    agents = [riskrl.Agent(policy, Plan([[float(number), 0.0]]), 1.0) for number in plans]
    plan = best_within_limits(source, agents, steps, length=1).plan
    assert source.env_steps == pytest.approx(steps, rel=0.1)
    return {context[0]: share for context, share in zip(plan.contexts, plan.shares, strict=True)}


def test_two_limits_take_a_mix_of_three_plans_and_keep_a_margin():
    plans = {0: (0.0, 0.0, 0.0), 1: (1.0, 0.4, 0.0), 10: (1.0, 0.0, 0.2), 100: (1.2, 0.5, 0.5)}
    shares = mixed([Constraint(Chance(), 0.1, "wear"), Constraint(CVaR(0.1), 0.6, "heat")], plans)
    assert shares.keys() == {0, 1, 10} and 0.23 < shares[1] < 0.25 and 0.28 < shares[10] < 0.3


def test_a_plan_is_not_taken_for_safe_because_its_few_episodes_missed_the_tail():
    plans = {0: (0.0, 0.0, 0.0)} | dict.fromkeys(range(1, 20), (1.0, 0.05, 0.0))
    for seed in range(2):
        torch.manual_seed(seed)
        shares = mixed(
            [Constraint(Mean(), 0.02, "wear"), Constraint(Mean(), 1, "heat")], plans, 2000
        )
        assert shares[0] > 0.6


def test_out_of_reach_the_safest_plan_is_kept():
    plans = {0: (5.0, 0.3, 0.0), 1: (0.0, 0.2, 0.0), 10: (9.0, 0.25, 0.0)}
    limits = [Constraint(Mean(), 0.1, "wear"), Constraint(Mean(), 1, "heat")]
    assert mixed(limits, plans) == {1: 1}


def test_a_plan_near_the_limit_gets_the_episodes_to_show_that_it_is_safe():
    # After the first few episodes, only the worthless plans are surely within the limit.
    plans = dict.fromkeys(range(20), (0.0, 0.0, 0.0)) | {20: (5.0, 0.05, 0.0)}
    plans |= {number: (5 + number / 50, 0.09 + number / 1000, 0.0) for number in range(21, 40)}
    limits = [Constraint(Mean(), 0.1, "wear"), Constraint(Mean(), 1, "heat")]
    shares = mixed(limits, plans, 3000)
    assert sum(share * plans[number][1] for number, share in shares.items()) < 0.1
    assert sum(share * plans[number][0] for number, share in shares.items()) > 3


@pytest.mark.parametrize(("wear", "used"), [(0.0, 0.55), (0.2, 1.0)])
def test_trials_end_early_only_if_a_policys_single_plan_is_surely_best(wear, used):
    limits = [Constraint(Mean(), 0.1, "wear"), Constraint(Mean(), 1, "heat")]
    source = source_of(limits, {0: (0.0, 2 * wear, 0.0), 1: (5.0, wear, 0.0)})
    agents = [riskrl.Agent(new_policy(), Plan([[x, 0.0]]), 1.0) for x in (0.0, 1.0)]
    assert best_within_limits(source, agents, 20_000, length=1) is agents[1]
    assert source.env_steps == pytest.approx(used * 20_000, rel=0.05)


def test_many_equal_bold_plans_are_still_mixed_with_a_safe_one():
    plans = {0: (0.0, 0.0, 0.0)} | dict.fromkeys(range(1, 9), (1.0, 1.0, 0.0))
    limits = [Constraint(Mean(), 0.5, "wear"), Constraint(Mean(), 1, "heat")]
    assert 0.5 < mixed(limits, plans, 20_000)[0] < 0.53
