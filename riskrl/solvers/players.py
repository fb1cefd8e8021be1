"""A trained agent, and the policies that it is compared with, as the solvers play them."""

import copy
from collections.abc import Callable

import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn.functional import one_hot

from riskrl.envs.base import Rule
from riskrl.policies.actor import Plan, PolicyActor, state_of
from riskrl.policies.agent import Agent
from riskrl.solvers.distribution import Chooser, Distribution, mixture, policy_distribution
from riskrl.solvers.model import Model


def agent_step(
    agent: Agent, context: list[float]
) -> Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]:
    """(time, observations, costs so far) -> greedy actions and the head's outputs, on the CPU.

    All the agent's signals must be the one whose costs those are.
    """
    actor = PolicyActor(copy.deepcopy(agent.policy).cpu(), Plan([context]), agent.discount)

    @torch.no_grad()
    def step(time: int, obs: Tensor, cost_so_far: Tensor) -> tuple[Tensor, Tensor]:
        contexts = actor.contexts(len(obs), obs.device)
        paid = cost_so_far.unsqueeze(-1).expand(-1, len(actor.signals))
        state = state_of(torch.full_like(cost_so_far, time), paid, contexts)
        chunks = zip(obs.split(8192), state.split(8192), strict=True)
        actions, _, extras = zip(*(actor.step(x, 0 * s[:, :1], s) for x, s in chunks), strict=True)
        return torch.cat(actions), torch.cat([extra["outputs"] for extra in extras])

    return step


def agent_probs(agent: Agent, context: list[float]) -> Callable[[int, Tensor, Tensor], Tensor]:
    """The same -> [n, A] probabilities of discrete actions."""
    step = agent_step(agent, context)

    def probs(time: int, obs: Tensor, cost_so_far: Tensor) -> Tensor:
        action, logits = step(time, obs, cost_so_far)
        if agent.plan.greedy:
            return one_hot(action, logits.shape[1]).double()
        return logits.double().softmax(1)

    return probs


def agent_chooser(model: Model, agent: Agent, context: list[float]) -> Chooser:
    policy, probs = agent.policy, agent_probs(agent, context)
    if not isinstance(policy.action_space, spaces.Discrete) or policy.head.size != model.actions:
        raise ValueError(f"the agent acts in {policy.action_space}, which is not this env's space")
    return lambda time, states, paid: probs(time, model.table.observation[states], paid)


def agent_distribution(model: Model, agent: Agent) -> Distribution:
    choosers = [agent_chooser(model, agent, context) for context in agent.plan.contexts]
    return mixture([policy_distribution(model, choose) for choose in choosers], agent.plan.shares)


def rule_chooser(model: Model, rule: Rule) -> Chooser:
    obs = model.table.observation
    return lambda time, states, _: one_hot(rule(obs[states], time), model.actions).double()


def random_chooser(model: Model) -> Chooser:
    even = model.table.start.new_full((1, model.actions), 1 / model.actions)
    return lambda *_: even


def neutral_chooser(model: Model) -> Chooser:
    """A policy with the least mean."""
    return lambda time, states, _: one_hot(
        model.action_means(time, states).argmin(-1), model.actions
    )
