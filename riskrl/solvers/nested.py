"""V(s) = risk(cost + discount V(s')), by backward induction."""

import torch
from torch import Tensor

from riskrl.risk.base import Measure, Risk
from riskrl.risk.distribution import expectation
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
    return Solution(optimum, max(abs(x - optimum) for x in shifted) + model.truncation)
