"""Picking the solver for a problem."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from riskrl.envs.base import Rule
from riskrl.envs.builtin.arms import ArmsEnv
from riskrl.envs.builtin.stat_arb import StatArb
from riskrl.envs.table import NeverEnds, NotFinite
from riskrl.policies.agent import Agent
from riskrl.problem import Problem
from riskrl.risk.moments import Mean
from riskrl.solvers.agents import markov_agent
from riskrl.solvers.constrained import constrained_optimum
from riskrl.solvers.distribution import Chooser, Distribution, mixture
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
_VISITS = 4  # steps for each state, by which an episode without a limit should have ended
_SETTLED = 1e-7  # the relative change in a value that a doubled limit may make


def has_one_signal(problem: Problem, agent: Agent) -> bool:
    return len({*problem.signals, *agent.signals}) == 1


def distribution(problem: Problem, agent: Agent) -> Distribution:
    """Of the agent's total cost."""
    if not has_one_signal(problem, agent):
        raise NotFinite("an exact distribution follows one signal, and this agent needs several")
    if arms := _arms(problem):
        zero, shares = torch.zeros(1, dtype=torch.float64), torch.tensor(agent.plan.shares).double()
        probs = [agent_probs(agent, c)(0, zero[None], zero)[0] for c in agent.plan.contexts]
        of_arms = [
            Distribution(torch.from_numpy(z), torch.from_numpy(p))
            for z, p in map(arms.distribution, range(len(probs[0])))
        ]
        return mixture(of_arms, (shares @ torch.stack(probs)).tolist())
    return played_out(problem, lambda model: agent_distribution(model, agent))


def played_out(problem: Problem, find: Callable[[Model], Distribution]) -> Distribution:
    """A longer limit leaves room for fewer atoms a step, so it is tried only if need be."""
    try:
        return find(Model(problem))
    except NeverEnds:
        return find(Model(problem.lengthened()))


def optimum(problem: Problem) -> Solution:
    risk = problem.risk
    if problem.constraints:
        return uncut(problem, lambda model: constrained_optimum(model, problem))
    if arms := _arms(problem):
        least, arm = arms.risks(risk).min(0)
        table = torch.zeros(1, 1), arm.view(1, 1)
        return Solution(float(least), find_agent=partial(markov_agent, problem, *table))
    if problem.objective == "nested":
        return nested(problem, None)
    if (form := risk.shortfall()) and form.linear and not risk.recursive():
        mean = optimum(replace(problem, risk=Mean()))  # a multiple of it has no threshold to find
        return replace(mean, optimum=form.cash * mean.optimum, error=form.cash * mean.error)
    if risk.linear and on_grid(problem):
        return nested(problem, None)
    problem = _stepwise(problem) if risk.recursive() else problem
    return uncut(problem, lambda model: static_optimum(model, risk))


def uncut(problem: Problem, solve: Callable[[Model], Solution]) -> Solution:
    """If the env names no limit, the answer must not depend on the one that stands in for it."""
    longest = problem.lengthened()
    if not problem.open_ended or not longest.open_ended:
        model = Model(longest)
        return replace(solve(model), cut_at=model.cut_at)
    steps = max(problem.most_steps, _VISITS * len(longest.table.start))
    if steps > longest.most_steps and len(Model(longest).layers) == longest.horizon:
        raise NeverEnds(longest.horizon)
    model = Model(replace(problem, most_steps=min(steps, longest.most_steps)))
    found = solve(model)
    if len(model.layers) == model.horizon:
        half = solve(Model(replace(problem, most_steps=model.horizon // 2)))
        moved = abs(found.optimum - half.optimum)
        if moved > found.error + half.error + _SETTLED * abs(found.optimum):
            raise NeverEnds(model.horizon)
    return found


def optimal_mean(problem: Problem, best: float, error: float) -> float | None:
    """The least mean of an optimal policy: how the optimum moves as a little mean is added."""
    if problem.objective == "nested" or problem.constraints:
        return None
    nudged = optimum(replace(problem, risk=problem.risk + _NUDGE * Mean()))
    mean = (nudged.optimum - best) / _NUDGE
    return mean if error + nudged.error <= 1e-3 * _NUDGE * abs(mean) + 1e-13 else None


def nested(problem: Problem, agent: Agent | None) -> Solution:
    """The nested value of an agent that ignores its cost so far, or else the optimum."""
    if _arms(problem):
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
    if agent is None:
        return nested_of(problem, lambda _: None)
    return nested_of(problem, lambda model: agent_chooser(model, agent, agent.plan.contexts[0]))


def nested_of(problem: Problem, chooser: Callable[[Model], Chooser | None]) -> Solution:
    return uncut(_stepwise(problem), lambda x: nested_value(x, problem.risk, chooser(x)))


def nested_of_rule(problem: Problem, rule: Rule | None) -> Solution:
    """The nested value of a function of the observation and the time, or else of random actions."""
    if rule and (env := on_grid(problem)):
        return grid_value(env, problem.risk, problem.discount, lambda t, obs: rule(obs, t).double())
    return nested_of(problem, partial(rule_chooser, rule=rule) if rule else random_chooser)


def _arms(problem: Problem) -> ArmsEnv | None:
    env = problem.env.source
    return env if isinstance(env, ArmsEnv) and env.steps_as(ArmsEnv) else None


def on_grid(problem: Problem) -> StatArb | None:
    env = problem.env.source
    plain = env.steps_as(StatArb) and problem.horizon == env.horizon
    return env if isinstance(env, StatArb) and plain else None


def _stepwise(problem: Problem) -> Problem:
    """A step is cheap, so under a discount go on until the digits settle."""
    return (
        replace(problem, negligible=1e-13, most_steps=50_000) if problem.discount < 1 else problem
    )
