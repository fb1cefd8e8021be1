"""Scores on fresh episodes, with their uncertainty."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from riskrl.risk.base import Risk
from riskrl.risk.influence import effective_count, influence
from riskrl.risk.moments import Mean

ENOUGH_IN_TAIL = 30
_MOST_STUDIED = 250_000  # outcomes; the size of an error needs no more


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # the standard error
    count: float  # the outcomes that the value really rests on
    skew: float = 0.0  # of the estimate

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """An approximate interval, leaning towards a long tail as far as the sample shows it."""
        normal = NormalDist().inv_cdf((1 + level) / 2)
        # Student's quantile to first order, with the tail's outcomes as degrees of freedom.
        half = normal + (normal**3 + normal) / 4 / max(self.count - 1, 0.25)
        lean = self.skew * (2 * normal**2 + 1) / 6  # the first term of Edgeworth's expansion
        # A sample that missed the far tail hides its skew too, so the far side gets it twice.
        return (
            self.value - (half + max(-2 * lean, 0)) * self.error,
            self.value + (half + max(2 * lean, 0)) * self.error,
        )

    def resampled(self, share: float) -> "Estimate":
        """If the outcomes were drawn from only `share` times as many independent ones."""
        root = math.sqrt(share)
        return Estimate(self.value, self.error / root, self.count * share, self.skew / root)

    @property
    def thin(self) -> bool:
        """Whether the tail holds too few outcomes for the interval to be trusted."""
        return self.count < ENOUGH_IN_TAIL


def estimate(risk: Risk, costs: Tensor, weights: Tensor | None = None) -> Estimate:
    """The delta method: in large samples the error is the mean of the outcomes' influences."""
    value, count = float(risk(costs, weights)), len(costs)
    if weights is None and count > _MOST_STUDIED:
        ranks = torch.arange(_MOST_STUDIED, dtype=torch.float64, device=costs.device)
        costs = quantiles(costs, (ranks + 0.5) / _MOST_STUDIED)
    smooth = risk.smoothed(count)
    shares = influence(smooth, costs, weights)
    return _of_mean(
        value, shares, weights, count, effective_count(smooth, costs) * count / len(costs)
    )


def difference(risk: Risk, costs: Tensor, others: Tensor) -> Estimate:
    """The risk of `costs` less that of `others`, which were played on the same random draws."""
    value, count = float(risk(costs) - risk(others)), len(costs)
    smooth = risk.smoothed(count)
    pair = torch.stack([costs[:_MOST_STUDIED], others[:_MOST_STUDIED]])
    first, second = influence(smooth, pair)
    decisive = min(effective_count(smooth, row) for row in pair) * count / len(first)
    return _of_mean(value, first - second, None, count, decisive)


def _of_mean(
    value: float, shares: Tensor, weights: Tensor | None, count: int, decisive: float
) -> Estimate:
    unit = float(shares.abs().max()) or 1.0
    variance, third = (float(Mean()((shares / unit) ** k, weights)) for k in (2, 3))
    skew = third / (variance**1.5 or 1) / math.sqrt(count)
    return Estimate(value, unit * math.sqrt(variance / max(count - 1, 1)), decisive, skew)


def quantiles(costs: Tensor, levels: Tensor) -> Tensor:
    """Order statistics, never interpolated."""
    ranks = (levels.to(costs) * len(costs)).ceil().long().clamp(1, len(costs))
    if costs.is_cpu:  # NumPy sorts several times faster
        return torch.from_numpy(np.sort(costs.numpy()))[ranks - 1]
    return costs.sort().values[ranks - 1]
