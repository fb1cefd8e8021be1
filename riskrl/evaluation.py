"""Scores on fresh episodes, with their uncertainty."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from riskrl.risk.base import Risk
from riskrl.risk.influence import effective_count, influence
from riskrl.risk.moments import Mean

ENOUGH_IN_TAIL = 30


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # the standard error
    count: float  # the outcomes that the value really rests on

    @property
    def interval(self) -> list[float]:
        """An approximate 95% interval."""
        # Student's quantile to first order, with the tail's outcomes as degrees of freedom.
        half = (1.96 + 2.4 / max(self.count - 1, 0.25)) * self.error
        return [self.value - half, self.value + half]

    @property
    def thin(self) -> bool:
        """Whether the tail holds too few outcomes for the interval to be trusted."""
        return self.count < ENOUGH_IN_TAIL


def estimate(risk: Risk, costs: Tensor, weights: Tensor | None = None) -> Estimate:
    """The delta method: in large samples the error is the mean of the outcomes' influences."""
    smooth = risk.smoothed(len(costs))
    variance = float(Mean()(influence(smooth, costs, weights).square(), weights))
    error = math.sqrt(variance / max(len(costs) - 1, 1))
    return Estimate(float(risk(costs, weights)), error, effective_count(smooth, costs))


def quantiles(costs: Tensor, levels: Tensor) -> Tensor:
    """Order statistics, never interpolated."""
    ranks = (levels.to(costs) * len(costs)).ceil().long().clamp(1, len(costs))
    return torch.sort(costs).values[ranks - 1]
