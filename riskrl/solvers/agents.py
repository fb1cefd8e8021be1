"""A solver's choices as an agent."""

from collections.abc import Sequence

import torch
from torch import Tensor

from riskrl.policies.actor import Plan
from riskrl.policies.agent import Agent
from riskrl.policies.lookup import Choices, CostLookup, Lookup
from riskrl.policies.mlp import MLP
from riskrl.policies.policy import Policy
from riskrl.precision import float32
from riskrl.problem import Problem


def markov_agent(problem: Problem, states: Tensor, actions: Tensor) -> Agent:
    """From [times, states] actions."""
    return Agent(
        Lookup(_like(problem, [problem.signal]), states, actions), Plan(), problem.discount
    )


def remembering_agent(
    problem: Problem,
    signals: Sequence[str],
    plans: list[list[Choices]],
    shares: Sequence[float] = (1.0,),
) -> Agent:
    """Each episode follows one of the `plans`, by the costs so far of those signals."""
    policy = CostLookup.of(_like(problem, signals), problem.table.observation, plans)
    contexts = [[0.0] * len(signals) + [float(number)] for number in range(len(plans))]
    return Agent(policy, Plan(contexts, list(shares)), problem.discount)


@float32()
def _like(problem: Problem, signals: Sequence[str]) -> Policy:
    env = problem.env
    with torch.random.fork_rng(devices=[]):
        return Policy(env.observation_space, env.action_space, "softmax", MLP, signals)
