"""Picking the solver for a problem."""

from dataclasses import replace

import torch
from torch import Tensor

from riskrl.envs.base import Rule
from riskrl.envs.builtin.arms import ArmsEnv
from riskrl.envs.builtin.stat_arb import StatArb
from riskrl.policies.agent import Agent
from riskrl.problem import Problem
from riskrl.risk.moments import Mean
from riskrl.solvers.distribution import Distribution, mixture
from riskrl.solvers.grid import grid_value
from riskrl.solvers.model import Model, Solution
from riskrl.solvers.nested import nested_value
from riskrl.solvers.players import (
    agent_chooser,
    agent_distribution,
    agent_probs,
    agent_step,
    random_chooser,
    rule_chooser,
)
from riskrl.solvers.static import static_optimum

_NUDGE = 1e-5


def distribution(problem: Problem, agent: Agent) -> Distribution:
    """Of the agent's total cost."""
    if isinstance(arms := problem.env.source, ArmsEnv):
        zero, shares = torch.zeros(1, dtype=torch.float64), torch.tensor(agent.plan.shares).double()
        probs = [agent_probs(agent, c)(0, zero[None], zero)[0] for c in agent.plan.contexts]
        of_arms = [
            Distribution(torch.from_numpy(z), torch.from_numpy(p))
            for z, p in map(arms.distribution, range(len(probs[0])))
        ]
        return mixture(of_arms, (shares @ torch.stack(probs)).tolist())
    return agent_distribution(Model(problem), agent)


def optimum(problem: Problem) -> Solution:
    if isinstance(arms := problem.env.source, ArmsEnv):
        return Solution(float(arms.risks(problem.risk).min()))
    if problem.objective == "nested" or (problem.risk.linear and on_grid(problem)):
        return nested(problem, None)
    model = stepwise(problem) if problem.risk.recursive() else Model(problem)
    return replace(static_optimum(model, problem.risk), cut_at=model.cut_at)


def optimal_mean(problem: Problem, best: float, error: float) -> float | None:
    """The least mean of an optimal policy: how the optimum moves as a little mean is added."""
    if problem.objective == "nested":
        return None
    nudged = optimum(replace(problem, risk=problem.risk + _NUDGE * Mean()))
    mean = (nudged.optimum - best) / _NUDGE
    return mean if error + nudged.error <= 1e-3 * _NUDGE * abs(mean) + 1e-13 else None


def nested(problem: Problem, agent: Agent | None) -> Solution:
    """The nested value of an agent that ignores its cost so far, or else the optimum."""
    if isinstance(problem.env.source, ArmsEnv):
        totals = agent and distribution(problem, agent)
        return (
            Solution(float(problem.risk(totals.costs, totals.weights)))
            if totals
            else optimum(problem)
        )
    if env := on_grid(problem):
        if agent is None:
            return grid_value(env, problem.risk, problem.discount)
        step = agent_step(agent, agent.plan.contexts[0])

        def trader(time: int, obs: Tensor) -> Tensor:
            return step(time, obs, torch.zeros_like(obs[:, 0]).double())[0].double()

        return grid_value(env, problem.risk, problem.discount, trader)
    model = stepwise(problem)
    choose = agent_chooser(model, agent, agent.plan.contexts[0]) if agent else None
    return replace(nested_value(model, problem.risk, choose), cut_at=model.cut_at)


def nested_of_rule(problem: Problem, rule: Rule | None) -> Solution:
    """The nested value of a function of the observation and the time, or else of random actions."""
    if rule and (env := on_grid(problem)):
        return grid_value(env, problem.risk, problem.discount, lambda t, obs: rule(obs, t).double())
    model = stepwise(problem)
    choose = rule_chooser(model, rule) if rule else random_chooser(model)
    return nested_value(model, problem.risk, choose)


def on_grid(problem: Problem) -> StatArb | None:
    env = problem.env.source
    return env if isinstance(env, StatArb) and problem.horizon == env.horizon else None


def stepwise(problem: Problem) -> Model:
    if problem.discount < 1:  # a step is cheap, so go on until the digits settle
        problem = replace(problem, negligible=1e-13, most_steps=50_000)
    return Model(problem)
