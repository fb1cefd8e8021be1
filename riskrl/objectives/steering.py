"""Multipliers that follow the violations of greedy episodes."""

import math

import torch
from torch import Tensor

from riskrl.evaluation.bounds.estimates import estimate
from riskrl.objectives.multiplier import Multiplier
from riskrl.objectives.recent import Recent
from riskrl.problem import Problem

GREEDY_SHARE = 1 / 3  # of the training episodes under constraints
_PACE = 0.15  # of the violations' running moments, per batch
_LEAST_EPISODES, _LEAST_IN_TAIL = 20, 4  # on which a violation is measured
_SURE = 2.0  # standard errors within a limit


def exploring_of(episodes: int) -> int:
    """How many of a batch explore. The rest are played greedily, and steer."""
    return episodes - max(1, int(GREEDY_SHARE * episodes))


class SteeredMultiplier(Multiplier):
    """The `gains` are for a violation of its root mean square. It aims `margin` standard errors
    inside each limit."""

    moments: Tensor  # the running mean and mean square of each constraint's violation

    def __init__(self, problem: Problem, gains: tuple[float, float], margin: float = 0.0) -> None:
        super().__init__(problem, gains)
        self.constraints, self.margin = problem.constraints, margin
        count = max(_LEAST_EPISODES, _LEAST_IN_TAIL / min(problem.tail_shares[1:]))
        self.greedy = Recent(len(self.constraints), math.ceil(count))
        self.register_buffer("moments", torch.zeros(2, len(self.constraints)).double())

    def steer(self, totals: Tensor, progress: float) -> bool:
        """By [signals, episodes] totals. Returns whether those surely keep all limits."""
        rows = max(totals[1:], self.greedy.add(totals[1:]), key=lambda x: x.shape[1])
        found = [estimate(x.risk, row) for x, row in zip(self.constraints, rows, strict=True)]
        value, error = rows.new_tensor([(x.value, x.error) for x in found]).T
        excess = value - rows.new_tensor([x.limit for x in self.constraints])
        violation = excess + self.margin * error.nan_to_num(0, 0)
        pace = _PACE if self.moments.any() else 1.0
        self.moments.lerp_(torch.stack([violation, violation.square()]), pace)
        self.observe(violation, self.moments[1].sqrt(), 1 - progress)
        return self.greedy.full and bool((excess + _SURE * error <= 0).all())
