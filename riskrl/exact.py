"""Exact answers for finite problems, from Python."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from riskrl.agent import Agent
from riskrl.assembly import make_env, make_risk
from riskrl.checks import unknown
from riskrl.problem import Problem
from riskrl.risk.distribution import as_floats
from riskrl.risk.moments import Mean
from riskrl.solvers.distribution import Chooser, Distribution, policy_distribution
from riskrl.solvers.model import Model, Solution
from riskrl.solvers.nested import nested_optimum
from riskrl.solvers.players import agent_distribution, neutral_distribution, random_distribution
from riskrl.solvers.static import static_optimum

_SOLVERS = {"static": static_optimum, "nested": nested_optimum}
_BASELINES = {"random": random_distribution, "neutral": neutral_distribution}


def solve(
    env: Any, risk: Any, objective: str = "static", discount: float | None = None
) -> Solution:
    """The least risk that any policy reaches, with a bound on the error of that figure.

    "static" is the risk of the total cost, and "nested" applies the measure at every step.

    >>> import riskrl
    >>> round(riskrl.solve("river_swim", riskrl.CVaR(0.2)).optimum, 9)
    -0.1
    """
    if objective not in _SOLVERS:
        raise unknown("objective", objective, _SOLVERS)
    measure = make_risk("risk", risk)
    stepwise = objective == "nested" or measure.recursive()
    with _model(env, discount, stepwise) as model:
        return replace(_SOLVERS[objective](model, measure), cut_at=model.cut_at)


def cost_distribution(env: Any, policy: Any, discount: float | None = None) -> Distribution:
    """The distribution of the total cost under a policy; `risk(d.costs, d.weights)` scores it.

    `policy` is an agent; "random" or "neutral" (one of least mean); an array of actions, [state]
    or [time][state]; or a function of (time, [n, columns] observations, [n] costs so far) that
    returns [n] actions or [n, A] chances.
    """
    if isinstance(policy, Agent):
        with _model(env, policy.discount if discount is None else discount) as model:
            return agent_distribution(model, policy)
    if isinstance(policy, str) and policy not in _BASELINES:
        raise unknown("policy", policy, _BASELINES)
    with _model(env, discount) as model:
        if isinstance(policy, str):
            return _BASELINES[policy](model)
        return policy_distribution(model, _chooser(model, policy))


@contextlib.contextmanager
def _model(given: Any, discount: float | None, stepwise: bool = False) -> Iterator[Model]:
    with contextlib.closing(make_env(given)) as env:
        problem = Problem(env, Mean(), env.discount if discount is None else discount)
        if stepwise and problem.discount < 1:  # a step is cheap, so go on until the digits settle
            problem = replace(problem, negligible=1e-13, most_steps=50_000)
        yield Model(problem)


def _chooser(model: Model, policy: Any) -> Chooser:
    def choose(time: int, states: Tensor, spent: Tensor) -> Tensor:
        seen = model.table.observation[states]
        if callable(policy):
            choice = as_floats("policy", policy(time, seen, spent)).double()
        else:
            actions = as_floats("policy", policy)
            try:
                choice = (actions[time] if actions.ndim == 2 else actions)[seen[:, 0].long()]
            except IndexError:
                raise ValueError("the policy needs an action for each time and state") from None
        if choice.ndim == 1:
            choice = (choice.unsqueeze(-1) == torch.arange(model.actions)).double()
        fits = choice.shape == (len(states), model.actions) and (choice >= 0).all()
        if not (fits and ((choice.sum(-1) - 1).abs() < 1e-5).all()):
            raise ValueError(
                f"the policy must give actions below {model.actions}, or their chances"
            )
        return choice

    return choose
