"""Exact answers for finite problems, from Python."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from riskrl.api.runs import prepared
from riskrl.checks import unknown
from riskrl.envs.signals import MAIN
from riskrl.policies.agent import Agent
from riskrl.precision import float32
from riskrl.problem import Problem
from riskrl.risk.distribution import as_floats
from riskrl.risk.moments import Mean
from riskrl.solvers import exact
from riskrl.solvers.distribution import Chooser, Distribution, policy_distribution
from riskrl.solvers.grid import grid_value
from riskrl.solvers.model import Model, Solution
from riskrl.solvers.players import neutral_chooser, random_chooser
from riskrl.training import store
from riskrl.training.build import make_constraints, make_env, make_risk
from riskrl.training.constraints import listed

_BASELINES = {"random": random_chooser, "neutral": neutral_chooser}


def solve(
    env: Any,
    risk: Any,
    objective: str = "static",
    discount: float | None = None,
    *,
    constraint: Any = None,
    signal: str = MAIN,
    out: str | os.PathLike | None = None,
) -> Solution:
    """The least risk that any policy reaches, with a bound on the error of that figure.

    "static" is the risk of the total cost, and "nested" applies the measure at every step.
    `constraint` and `signal` are as for `train`; a policy within limits may be random. The
    solution's `agent` reaches the optimum, and `out` names a run's folder to keep it in.

    >>> import riskrl
    >>> round(riskrl.solve("river_swim", riskrl.CVaR(0.2)).optimum, 9)
    -0.1
    """
    with _problem(env, risk, discount, objective, signal) as free:
        limits = make_constraints(listed(constraint), free.env)
        solution = exact.optimum(replace(free, constraints=limits))
    if out is not None:
        keys = {"env": env, "risk": risk, "constraint": constraint, "signal": signal}
        keys |= {"objective": objective, "discount": discount, "out": out}
        agent = solution.agent
        with prepared(keys, None) as (_, config), store.Run.create(str(out), "", config) as run:
            run.write_tensors(store.AGENT, {"agent": agent.to_data()})
        agent.folder = run.folder
    return solution


def nested_risk(env: Any, risk: Any, policy: Any, discount: float | None = None) -> float:
    """The exact nested value of a policy that ignores its cost so far.

    `policy` is as for `cost_distribution`. On `stat_arb`, a function returns [n] trades.
    """
    if isinstance(policy, Agent) and discount is None:
        discount = policy.discount
    with _problem(env, risk, discount, "nested") as problem:
        if isinstance(policy, Agent):
            return exact.nested(problem, policy).optimum
        if callable(policy) and (market := exact.on_grid(problem)):

            def trader(time: int, obs: Tensor) -> Tensor:
                return _numbers(policy(time, obs, 0 * obs[:, 0]))

            return grid_value(market, problem.risk, problem.discount, trader).optimum
        return exact.nested_of(problem, lambda model: _chooser(model, policy)).optimum


def cost_distribution(env: Any, policy: Any, discount: float | None = None) -> Distribution:
    """The distribution of the total cost under a policy; `risk(d.costs, d.weights)` scores it.

    `policy` is an agent; "random" or "neutral" (one of least mean); an array of actions, [state]
    or [time][state]; or a function of (time, [n, columns] observations, [n] costs so far) that
    returns [n] actions or [n, A] chances.
    """
    if isinstance(policy, Agent) and discount is None:
        discount = policy.discount
    with _problem(env, Mean(), discount, "static") as problem:
        if isinstance(policy, Agent):
            return exact.distribution(problem, policy)
        return exact.played_out(problem, lambda x: policy_distribution(x, _chooser(x, policy)))


@contextlib.contextmanager
def _problem(
    given: Any, risk: Any, discount: float | None, objective: str, signal: str = MAIN
) -> Iterator[Problem]:
    measure = make_risk("risk", risk)
    with float32(), contextlib.closing(make_env(given)) as env:
        discount = env.discount if discount is None else discount
        yield Problem(env, measure, discount, objective=objective, signal=signal)


def _numbers(values: Any) -> Tensor:
    """A table of actions keeps its rows first, unlike one of outcomes."""
    return as_floats("policy", values.to_numpy() if hasattr(values, "columns") else values).double()


def _chooser(model: Model, policy: Any) -> Chooser:
    if isinstance(policy, str):
        if policy not in _BASELINES:
            raise unknown("policy", policy, _BASELINES)
        return _BASELINES[policy](model)

    def choose(time: int, states: Tensor, cost_so_far: Tensor) -> Tensor:
        obs = model.table.observation[states]
        if callable(policy):
            choice = _numbers(policy(time, obs, cost_so_far))
        else:
            actions = _numbers(policy)
            try:
                choice = (actions[time] if actions.ndim == 2 else actions)[obs[:, 0].long()]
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
