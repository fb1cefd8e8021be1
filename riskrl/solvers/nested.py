"""V(s) = risk(cost + discount V(s')), by backward induction."""

import torch
from torch import Tensor

from riskrl.policies.agent import Agent
from riskrl.risk.base import Measure, Risk
from riskrl.risk.distribution import expectation
from riskrl.solvers.agents import markov_agent
from riskrl.solvers.distribution import Chooser
from riskrl.solvers.model import Backup, Model, Solution


def nested_value(model: Model, risk: Risk, choose: Chooser | None = None) -> Solution:
    """Of a Markov policy, or else the optimum. A random start or action is averaged over."""

    def backup(outcomes: Tensor, prob: Tensor, time: int) -> Tensor:
        unit = model.discount**time  # each step takes its risk in the money of its own time
        values = unit * risk(outcomes / unit, prob)
        if choose is None:
            return values
        states = model.layers[time]
        return expectation(values, choose(time, states, 0 * values[:, 0]), keepdim=True)

    return _bracketed(model, risk, backup, expectation)


def recursive_optimum(model: Model, risk: Risk) -> Solution:
    """The static optimum of a measure that may be taken one step at a time."""
    return _bracketed(model, risk, lambda outcomes, prob, _: risk(outcomes, prob), risk)


def _bracketed(model: Model, risk: Risk, backup: Backup, over_starts: Measure) -> Solution:
    def value(slack: float) -> float:
        return float(
            over_starts(model.induct(backup, torch.amin, slack)[0][:-1], model.table.start)
        )

    optimum = value(0)
    blurred = model.table.slack.any() and not risk.linear  # a grid keeps the mean
    shifted = [value(-1), value(1)] if blurred else [optimum]
    error = max(abs(x - optimum) for x in shifted) + model.truncation
    return Solution(optimum, error, find_agent=lambda: _greedy(model, backup))


def _greedy(model: Model, backup: Backup) -> Agent:
    """In an endless task, a state keeps its action of the first time that it can be met."""
    values, endless = model.induct(backup), model.problem.endless
    actions = torch.zeros(1 if endless else len(model.layers), model.states, dtype=torch.long)
    for time, states in reversed(list(enumerate(model.layers))):
        outcomes = model.outcomes(time, states, values[time + 1])
        scores = backup(outcomes, model.table.prob[states], time).unsqueeze(-1)
        actions[0 if endless else time, states] = model.best_actions(time, states, scores)[:, 0]
    return markov_agent(model.problem, model.table.observation, actions)
