"""Certainty equivalents: measures that come from a disutility of the cost."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from riskrl.checks import number
from riskrl.risk.base import AXIOMS, Risk, check_tail
from riskrl.risk.distribution import expectation, worst
from riskrl.risk.shortfall import Curve, Shortfall, bisect


def _log_mean_exp(values: Tensor, weights: Tensor) -> Tensor:
    """log E[exp(values)], accurate for tiny and for huge values."""
    top = worst(values, weights)
    shifted = (values - top).clamp(max=50)  # only outcomes of weight zero lie above the top
    mean = expectation(shifted.exp(), weights)
    near_one = expectation(shifted.expm1(), weights).clamp(min=-0.75).log1p()
    return top.squeeze(-1) + torch.where(mean > 0.5, near_one, mean.log())


@dataclass(frozen=True)
class Entropic(Risk):
    """log E[exp(aversion Z)] / aversion: averse above 0, seeking below, the mean at 0.

    >>> round(Entropic(aversion=1)([1000.0, 1001.0, 1002.0]).item(), 5)
    1001.30899
    """

    aversion: float

    def __post_init__(self) -> None:
        number("aversion", self.aversion)

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        if self.aversion == 0:
            return expectation(costs, weights)
        return _log_mean_exp(self.aversion * costs, weights) / self.aversion

    def axioms(self) -> set[str]:
        return set(AXIOMS) if self.aversion >= 0 else {"monotone", "cash_additive"}

    def recursive(self) -> bool:
        return True

    def shortfall(self) -> Shortfall | None:
        if self.aversion == 0:
            return Shortfall(lambda x: x, linear=True)
        if self.aversion < 0:  # a maximum over the threshold, not a minimum
            return None
        return Shortfall(lambda x: (self.aversion * x).expm1() / self.aversion)


@dataclass(frozen=True)
class EVaR(Risk):
    """Entropic value at risk: the least of Entropic(a) - log(tail) / a. It lies above CVaR."""

    tail: float

    def __post_init__(self) -> None:
        check_tail(self.tail)

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        if self.tail == 1:
            return expectation(costs, weights)
        top, radius = worst(costs, weights), -math.log(self.tail)
        below = costs - top
        with torch.no_grad():  # the best aversion may be detached: the envelope theorem
            spread = -expectation(below, weights, keepdim=True)
            spread = torch.where(spread > 0, spread, 1)
            scaled, log_weights = below / spread, weights.log()

            def surplus_entropy(log_aversion: Tensor) -> Tensor:
                tilt = log_aversion.exp() * scaled
                tilted = (tilt + log_weights).softmax(-1)
                entropy = expectation(tilt, tilted) - _log_mean_exp(tilt, weights)
                return entropy.unsqueeze(-1) - radius

            ends = torch.full_like(top, -30), torch.full_like(top, 30)
            aversion = bisect(surplus_entropy, *ends)[1].exp() / spread
        excess = (_log_mean_exp(aversion * below, weights) + radius) / aversion.squeeze(-1)
        return top.squeeze(-1) + excess

    def axioms(self) -> set[str]:
        return set(AXIOMS)


@dataclass(frozen=True)
class OCE(Risk):
    """Optimised certainty equivalent: the least of b + E[loss(Z - b)], for a convex `loss`.

    >>> round(OCE(lambda x: 2 * x.relu())([1.0, 2.0, 3.0, 4.0]).item(), 9)
    3.5
    """

    loss: Curve

    def __post_init__(self) -> None:
        slopes = self._probe
        if (slopes.diff() < -1e-9 * (1 + slopes[1:].abs())).any():
            raise ValueError("the loss of an OCE must be convex")
        if not slopes[0] <= 1 <= slopes[-1]:
            raise ValueError("the slope of an OCE's loss must pass 1, or there is no least value")

    @property
    def _probe(self) -> Tensor:
        """The loss's slopes from -1e8 to 1e8."""
        points = torch.linspace(-19, 19, 400, dtype=torch.float64, device="cpu").sinh()
        return self.shortfall().slope(points).nan_to_num(torch.inf)

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        top = worst(costs, weights)
        below = costs - top

        def rise(threshold: Tensor) -> Tensor:
            slopes = self.shortfall().slope(below - threshold).masked_fill(weights == 0, 0)
            return 1 - expectation(slopes, weights.detach(), keepdim=True)

        def value(threshold: Tensor) -> Tensor:
            losses = self.loss(below - threshold).clamp(max=1e300)
            return threshold + expectation(losses, weights, keepdim=True)

        spread = worst(-below, weights)
        reach = torch.where(spread > 0, 2 * spread, 1e-6)
        for _ in range(64):  # the threshold lies among the costs only if the slope at 0 is 1
            outside = (rise(-reach) > 0) | (rise(reach) < 0)
            if not outside.any():
                break
            reach = torch.where(outside, 4 * reach, reach)
        low, high = bisect(rise, -reach, reach)
        # At a kink neither side is stationary. This blend of the two is, so detaching is exact.
        fall, climb = -rise(low), rise(high)
        blend = (fall / (fall + climb)).nan_to_num(0.5).clamp(0, 1)
        return (top + value(low).lerp(value(high), blend)).squeeze(-1)

    def axioms(self) -> set[str]:
        return set(AXIOMS) if self._probe[0] >= 0 else {"cash_additive", "convex"}

    def shortfall(self) -> Shortfall:
        return Shortfall(self.loss)
