"""Exact figures in place of sampled ones, where a solver applies."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from riskrl.envs.table import NotFinite, Unsolvable
from riskrl.evaluation.bounds.estimates import estimate
from riskrl.evaluation.bounds.scores import Score, verdict
from riskrl.evaluation.result import Result, sketch
from riskrl.policies.agent import Agent
from riskrl.problem import Problem
from riskrl.risk.base import Risk
from riskrl.risk.moments import Mean
from riskrl.solvers.distribution import Distribution
from riskrl.solvers.exact import distribution, has_one_signal, nested, optimum

_FALSE_ALARM = 1e-9  # the chance that a true table is taken for a false one


@contextmanager
def _if_solvable(notes: list[str]) -> Iterator[None]:
    try:
        yield
    except NotFinite:
        pass
    except Unsolvable as reason:
        notes.append(f"No gap to the optimum is shown: {reason}.")


def add_exact_scores(result: Result, problem: Problem, agent: Agent) -> bool:
    """Of the total cost, with the gap to the static optimum. False if the env's table, if it has
    one, is not to be believed."""
    static = problem.objective == "static"
    if result.first_steps is not None:
        return False
    reached = result.sampled.value
    with _if_solvable(result.notes if static else []):
        if has_one_signal(problem, agent):  # else only the optimum can be exact
            found = distribution(problem, agent)
            if fault := _disagreement(found, result):
                result.notes.append(f"No figure is exact: {fault}.")
                return False
            if found.error <= 1e-9 * float(found.costs.abs() @ found.weights):
                _make_exact(result, problem, found)
            # A distribution that was rounded much is a worse guide than the fresh episodes.
            if result.exact or found.error <= result.sampled.error:
                reached = _sure(problem.risk, found)["risk"]
        if static:
            best = optimum(problem)
            result.optimum, result.optimum_error = best.optimum, best.error
            result.gap = reached - best.optimum
    return True


def _make_exact(result: Result, problem: Problem, found: Distribution) -> None:
    result.exact, result.sketch = True, sketch(found.costs, found.weights)
    result.score, result.mean = _sure(problem.risk, found), _sure(Mean(), found)
    result.constraints = [
        verdict(_sure(x.risk, found), problem.signal, x.limit) for x in problem.constraints
    ]


def nested_scores(problem: Problem, agent: Agent, notes: list[str]) -> dict[str, Any]:
    """The agent's nested value and the optimum, as entries of result.json."""
    with _if_solvable(notes):
        reached, best = nested(problem, agent), nested(problem, None)
        value, error = reached.optimum, reached.error
        return {
            "risk": value,
            "interval": [value - error, value + error],
            "method": "computed by the solver",
            "optimum": best.optimum,
            "optimum_error": best.error,
            "gap": value - best.optimum,
        }
    return {}


def _sure(risk: Risk, found: Distribution) -> Score:
    value = float(risk(found.costs, found.weights))
    return Score(measure=str(risk), risk=value, interval=[value] * 2, guaranteed=True, thin=False)


def _disagreement(found: Distribution, result: Result) -> str | None:
    """A table that the env does not follow would give exact-looking, wrong figures."""
    sampled, count = estimate(Mean(), result.costs), len(result.costs)
    mean = float(found.costs @ found.weights)
    variance = float((found.costs - mean).square() @ found.weights)
    error = max(sampled.error, (variance / count) ** 0.5)
    rare = 10 * float(found.costs[-1] - found.costs[0]) / count  # a few episodes may do anything
    if abs(mean - sampled.value) > 6 * error + rare + found.error + 1e-5 * abs(mean):
        return (
            f"the env's table gives this policy a mean of {mean:.5g}, but playing it gave "
            f"{sampled.value:.5g}"
        )
    if found.error > 0:  # its atoms have moved
        return None
    played = result.costs.cpu().sort().values
    slack = 1e-5 * float(found.costs.abs().max()) + 1e-9 * float(played.abs().max()) + 1e-300
    first, last = (
        torch.searchsorted(found.costs, played + x, right=x > 0) for x in (-slack, slack)
    )
    if (first == last).any():
        return f"an episode cost {played[first == last][-1]:.5g}, which the env's table rules out"
    # The inequality of Dvoretzky, Kiefer and Wolfowitz.
    below, ranks = torch.cat([played.new_zeros(1), found.weights.cumsum(0)]), torch.arange(count)
    miss = torch.maximum(below[first] - ranks / count, (ranks + 1) / count - below[last]).max()
    if miss > math.sqrt(math.log(2 / _FALSE_ALARM) / (2 * count)):
        return "the episodes' costs are not distributed as the env's table says"
    return None
