"""Scores on fresh episodes, with their uncertainty."""

import math
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from riskrl.evaluation.bounds.diagnostics import has_heavy_tail
from riskrl.risk.base import Risk
from riskrl.risk.distortion import VaR
from riskrl.risk.influence import effective_count, influence
from riskrl.risk.moments import Mean

ENOUGH_IN_TAIL = 30
_MOST_STUDIED = 250_000  # outcomes; the size of an error needs no more
_LEAST_BLOCKS = 10


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # the standard error
    count: float  # the outcomes that the value really rests on
    skew: float = 0.0  # of the estimate
    influences: Tensor | None = field(default=None, repr=False)  # if they are equally likely
    blocks: float = math.inf  # the independent parts that the error was measured on

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """An approximate interval, leaning towards a long tail as far as the sample shows it.

        An end is infinite if the influences on its side seem to have no variance.
        """
        normal = NormalDist().inv_cdf((1 + level) / 2)
        # Student's quantile to first order, with the tail's outcomes as degrees of freedom.
        half = normal + (normal**3 + normal) / 4 / max(min(self.count, self.blocks) - 1, 0.25)
        lean = self.skew * (2 * normal**2 + 1) / 6  # the first term of Edgeworth's expansion
        # A sample that missed the far tail hides its skew too, so the far side gets it twice.
        reach = [(half + max(side * 2 * lean, 0)) * self.error for side in (-1, 1)]
        for i, side in enumerate((-1, 1) if self.influences is not None else ()):
            if has_heavy_tail(side * self.influences.cpu().numpy()):  # type: ignore[union-attr]
                reach[i] = math.inf
        return self.value - reach[0], self.value + reach[1]

    def resampled(self, share: float) -> "Estimate":
        """If the outcomes were drawn from only `share` times as many independent ones."""
        root = math.sqrt(share)
        return replace(
            self, error=self.error / root, count=self.count * share, skew=self.skew / root
        )

    def in_blocks(self) -> "Estimate":
        """For outcomes that depend on their neighbours: the method of batch means."""
        assert self.influences is not None
        count = len(self.influences)
        blocks = min(count, max(_LEAST_BLOCKS, round(count ** (1 / 3))))
        means = torch.stack([block.mean() for block in self.influences.tensor_split(blocks)])
        found = _of_mean(self.value, means - means.mean(), None, blocks, self.count)
        if found.error <= self.error:
            return replace(self, blocks=blocks)
        fewer = self.count * (self.error / found.error) ** 2
        return replace(self, error=found.error, skew=found.skew, blocks=blocks, count=fewer)

    @property
    def thin(self) -> bool:
        """Whether the tail holds too few outcomes for the interval to be trusted."""
        return self.count < ENOUGH_IN_TAIL


def estimate(
    risk: Risk, costs: Tensor, weights: Tensor | None = None, dependent: bool = False
) -> Estimate:
    """The delta method: in large samples the error is the mean of the outcomes' influences."""
    value, count = float(risk(costs, weights)), len(costs)
    if weights is None and count > _MOST_STUDIED and not dependent:
        ranks = torch.arange(_MOST_STUDIED, dtype=torch.float64, device=costs.device)
        costs = quantiles(costs, (ranks + 0.5) / _MOST_STUDIED)
    smooth = risk.smoothed(count)
    shares = influence(smooth, costs, weights)
    decisive = effective_count(smooth, costs) * count / len(costs)
    found = _of_mean(value, shares, weights, count, decisive)
    return found.in_blocks() if dependent else found


def approximate(
    risk: Risk, costs: Tensor, level: float, dependent: bool = False, share: float = 1.0
) -> tuple[Estimate, tuple[float, float]]:
    """With its interval. That of a thin tail's mean starts no lower than its quantile's."""
    found = estimate(risk, costs, dependent=dependent).resampled(share)
    low, high = found.interval(level)
    if found.thin and risk.deciding_tail < 1:
        low = max(low, approximate(VaR(risk.deciding_tail), costs, level, dependent, share)[1][0])
    return found, (low, high)


def difference(risk: Risk, costs: Tensor, others: Tensor, dependent: bool = False) -> Estimate:
    """The risk of `costs` less that of `others`, which were played on the same random draws."""
    value, count = float(risk(costs) - risk(others)), len(costs)
    smooth = risk.smoothed(count)
    pair = torch.stack([costs[:_MOST_STUDIED], others[:_MOST_STUDIED]])
    first, second = influence(smooth, pair)
    decisive = min(effective_count(smooth, row) for row in pair) * count / len(first)
    found = _of_mean(value, first - second, None, count, decisive)
    return found.in_blocks() if dependent else found


def _of_mean(
    value: float, shares: Tensor, weights: Tensor | None, count: int, decisive: float
) -> Estimate:
    unit = float(shares.abs().max()) or 1.0
    variance, third = (float(Mean()((shares / unit) ** k, weights)) for k in (2, 3))
    skew = third / (variance**1.5 or 1) / math.sqrt(count)
    error = unit * math.sqrt(variance / max(count - 1, 1))
    return Estimate(value, error, decisive, skew, shares if weights is None else None)


def quantiles(costs: Tensor, levels: Tensor) -> Tensor:
    """Order statistics, never interpolated."""
    ranks = (levels.to(costs) * len(costs)).ceil().long().clamp(1, len(costs))
    if costs.is_cpu:  # NumPy sorts several times faster
        return torch.from_numpy(np.sort(costs.numpy()))[ranks - 1]
    return costs.sort().values[ranks - 1]
