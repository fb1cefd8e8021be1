"""The exact cost distributions of a trained agent and of the policies that it is compared with."""

import copy
from functools import partial

import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn.functional import one_hot

from riskrl.agent import Agent
from riskrl.risk.distribution import expectation
from riskrl.solvers.distribution import Distribution, mixture, policy_distribution
from riskrl.solvers.model import Model


def agent_distribution(model: Model, agent: Agent) -> Distribution:
    policy, plan = copy.deepcopy(agent.policy).cpu(), agent.plan
    if not isinstance(policy.action_space, spaces.Discrete) or policy.head.size != model.actions:
        raise ValueError(f"the agent acts in {policy.action_space}, which is not this env's space")

    @torch.no_grad()
    def choose(context: list[float], time: int, states: Tensor, spent: Tensor) -> Tensor:
        contexts = spent.new_tensor(context).expand(len(states), -1)
        inputs = policy.inputs(model.table.observation[states], time, spent, contexts)
        logits = torch.cat([policy(rows) for rows in inputs.split(8192)], 1)
        if plan.greedy:
            return one_hot(policy.head.greedy(logits)[:, 0], model.actions).double()
        return logits.double().softmax(0).T

    parts = [policy_distribution(model, partial(choose, context)) for context in plan.contexts]
    return mixture(parts, plan.shares)


def random_distribution(model: Model) -> Distribution:
    even = model.table.start.new_full((1, model.actions), 1 / model.actions)
    return policy_distribution(model, lambda *_: even)


def neutral_distribution(model: Model) -> Distribution:
    """Of a policy with the least mean."""
    table, values = model.table, model.induct(lambda z, p, _: expectation(z, p))

    def choose(time: int, states: Tensor, _: Tensor) -> Tensor:
        states, place = states.unique(return_inverse=True)
        paid = table.cost[states] * model.discount**time + values[time + 1][table.successor[states]]
        return one_hot(expectation(paid, table.chance[states]).argmin(-1), model.actions)[place]

    return policy_distribution(model, choose)
