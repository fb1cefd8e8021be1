"""A trained agent, and the policies that it is compared with, as the solvers play them."""

import copy
from collections.abc import Callable

import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn.functional import one_hot

from riskrl.agent import Agent
from riskrl.risk.distribution import expectation
from riskrl.solvers.distribution import Chooser, Distribution, mixture, policy_distribution
from riskrl.solvers.model import Model


def agent_outputs(agent: Agent, context: list[float]) -> Callable[[int, Tensor, Tensor], Tensor]:
    """(time, observations, costs so far) -> the head's outputs, on the CPU."""
    policy = copy.deepcopy(agent.policy).cpu()

    @torch.no_grad()
    def outputs(time: int, seen: Tensor, spent: Tensor) -> Tensor:
        inputs = policy.inputs(seen, time, spent, *(torch.full_like(spent, x) for x in context))
        return torch.cat([policy(rows) for rows in inputs.split(8192)], 1)

    return outputs


def agent_chances(agent: Agent, context: list[float]) -> Callable[[int, Tensor, Tensor], Tensor]:
    """The same -> [n, A] chances of discrete actions."""
    head, outputs = agent.policy.head, agent_outputs(agent, context)

    def chances(time: int, seen: Tensor, spent: Tensor) -> Tensor:
        logits = outputs(time, seen, spent)
        if agent.plan.greedy:
            return one_hot(head.greedy(logits)[:, 0], head.size).double()
        return logits.double().softmax(0).T

    return chances


def agent_chooser(model: Model, agent: Agent, context: list[float]) -> Chooser:
    policy, chances = agent.policy, agent_chances(agent, context)
    if not isinstance(policy.action_space, spaces.Discrete) or policy.head.size != model.actions:
        raise ValueError(f"the agent acts in {policy.action_space}, which is not this env's space")
    return lambda time, states, spent: chances(time, model.table.observation[states], spent)


def agent_distribution(model: Model, agent: Agent) -> Distribution:
    choosers = [agent_chooser(model, agent, context) for context in agent.plan.contexts]
    return mixture([policy_distribution(model, choose) for choose in choosers], agent.plan.shares)


def random_chooser(model: Model) -> Chooser:
    even = model.table.start.new_full((1, model.actions), 1 / model.actions)
    return lambda *_: even


def neutral_chooser(model: Model) -> Chooser:
    """A policy with the least mean."""
    table, values = model.table, model.least_means

    def choose(time: int, states: Tensor, _: Tensor) -> Tensor:
        states, place = states.unique(return_inverse=True)
        paid = table.cost[states] * model.discount**time + values[time + 1][table.successor[states]]
        return one_hot(expectation(paid, table.chance[states]).argmin(-1), model.actions)[place]

    return choose
