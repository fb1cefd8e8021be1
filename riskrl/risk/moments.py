"""Measures made of the mean and a deviation from it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from riskrl.checks import number
from riskrl.risk.base import AXIOMS, Risk
from riskrl.risk.distribution import expectation, worst
from riskrl.risk.shortfall import Shortfall


def _deviations(costs: Tensor, weights: Tensor) -> Tensor:
    # Shifted first, so that constant costs deviate by exactly 0 however the weights round.
    shifted = costs - worst(costs, weights)
    return shifted - expectation(shifted, weights, keepdim=True)


def _root_mean_square(values: Tensor, weights: Tensor) -> Tensor:
    """Has gradient 0 at 0, where a bare square root would give NaN."""
    square = expectation(values.square(), weights)
    return torch.where(square > 0, square, 1).sqrt() * (square > 0)


@dataclass(frozen=True)
class Mean(Risk):
    """The expected cost: no aversion to risk."""

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        return expectation(costs, weights)

    def axioms(self) -> set[str]:
        return set(AXIOMS)

    def shortfall(self) -> Shortfall:
        return Shortfall(lambda x: x, linear=True)


@dataclass(frozen=True)
class Variance(Risk):
    """The variance of the cost, mostly of use as a constraint.

    >>> Variance()([1.0, 3.0]).item()
    1.0
    """

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        return expectation(_deviations(costs, weights).square(), weights)

    def axioms(self) -> set[str]:
        return {"convex"}

    def shortfall(self) -> Shortfall:
        return Shortfall(torch.square, cash=0.0)


@dataclass(frozen=True)
class MeanVariance(Risk):
    """Mean plus `weight` times the variance; it also shuns gains."""

    weight: float

    def __post_init__(self) -> None:
        number("weight", self.weight, "[0, inf)")

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        return expectation(costs, weights) + self.weight * Variance().evaluate(costs, weights)

    def axioms(self) -> set[str]:
        return {"cash_additive", "convex"}

    def shortfall(self) -> Shortfall:
        return Shortfall(lambda x: x + self.weight * x.square(), linear=self.weight == 0)


@dataclass(frozen=True)
class MeanStd(Risk):
    """Mean plus `weight` standard deviations; it also shuns gains.

    >>> MeanStd()([1.0, 3.0]).item()
    3.0
    """

    weight: float = 1.0

    def __post_init__(self) -> None:
        number("weight", self.weight, "[0, inf)")

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        deviation = _root_mean_square(_deviations(costs, weights), weights)
        return expectation(costs, weights) + self.weight * deviation

    def axioms(self) -> set[str]:
        return {"cash_additive", "convex"}


@dataclass(frozen=True)
class MeanSemideviation(Risk):
    """Mean plus `weight` times the root mean square of the excess over the mean.

    >>> MeanSemideviation()([0.0, 0.0, 0.0, 4.0]).item()
    2.5
    """

    weight: float = 1.0

    def __post_init__(self) -> None:
        number("weight", self.weight, "[0, inf)")

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        deviation = _root_mean_square(_deviations(costs, weights).relu(), weights)
        return expectation(costs, weights) + self.weight * deviation

    def axioms(self) -> set[str]:
        return set(AXIOMS) if self.weight <= 1 else {"cash_additive", "convex"}
