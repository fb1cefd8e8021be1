"""Measures that reweight outcomes by their rank: min Z + the integral of g(P(Z > x)) dx."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from riskrl.checks import number
from riskrl.risk import quick
from riskrl.risk.base import AXIOMS, Risk, check_tail
from riskrl.risk.distribution import as_floats
from riskrl.risk.shortfall import Curve, Shortfall

_EDGE = 1e-12  # g's slope may be infinite at 0 and 1, so it is taken this far inside
_SPECTRUM_BINS = 2**16


def _grid(points: int = 1025) -> Tensor:
    return torch.linspace(0, 1, points, dtype=torch.float64, device="cpu")


class Distorted(Risk):
    """The one kernel of all distortion measures. A subclass writes `distort`."""

    @abstractmethod
    def distort(self, survival: Tensor) -> Tensor:
        """g: increasing on [0, 1], from 0 to 1."""

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        # Summing over the gaps between sorted costs keeps the weight gradient valid at kinks of g.
        if costs.is_cpu:  # NumPy sorts several times faster
            order = torch.from_numpy((-costs.detach().numpy()).argsort())
        else:
            order = costs.argsort(descending=True)
        costs = costs.gather(-1, order)
        mass = weights.gather(-1, order).cumsum(-1)
        survival = mass[..., :-1] / mass[..., -1:]
        edge = (survival == 0) | (survival >= 1)  # a GPU's running sum can round past its end
        inwards = (survival.clamp(_EDGE, 1 - _EDGE) - survival).detach()
        distorted = self.distort(survival + edge * inwards)
        distorted = distorted + edge * (survival - distorted).detach()
        return costs[..., 0] + (costs.diff() * (1 - distorted)).sum(-1)

    def quick(self, costs: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        return quick.ranked(self.distort, costs) if weights is None else None

    def axioms(self) -> set[str]:
        concave = (self.distort(_grid()).diff(n=2) < 1e-12).all()
        return set(AXIOMS) if concave else {"monotone", "cash_additive"}


@dataclass(frozen=True)
class Distortion(Distorted):
    """Any distortion `g` of the chance of a worse cost; coherent when `g` is concave.

    >>> Distortion(torch.sqrt)([0.0, 0.0, 0.0, 4.0]).item()
    2.0
    """

    g: Curve

    def __post_init__(self) -> None:
        values = self.g(_grid())
        if not (abs(values[0]) + abs(values[-1] - 1) < 1e-6 and (values.diff() > -1e-12).all()):
            raise ValueError("a distortion g must increase from g(0) = 0 to g(1) = 1")

    def distort(self, survival: Tensor) -> Tensor:
        return self.g(survival)


@dataclass(frozen=True)
class CVaR(Distorted):
    """Mean of the worst `tail` share of costs.

    >>> CVaR(tail=0.5)([1.0, 2.0, 3.0, 4.0]).item()
    3.5
    """

    tail: float

    def __post_init__(self) -> None:
        check_tail(self.tail)

    def distort(self, survival: Tensor) -> Tensor:
        return (survival / self.tail).clamp(max=1)

    def quick(self, costs: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        if weights is None:
            return quick.cvar(self.tail, costs)
        return quick.weighted_cvar(self.tail, costs, weights)

    @property
    def deciding_tail(self) -> float:
        return self.tail

    def shortfall(self) -> Shortfall:
        if self.tail == 1:
            return Shortfall(lambda x: x, linear=True)
        return Shortfall(lambda x: x.relu() / self.tail)


@dataclass(frozen=True)
class MeanCVaR(Distorted):
    """`1 - weight` times the mean plus `weight` times CVaR.

    >>> MeanCVaR(tail=0.5, weight=0.5)([1.0, 2.0, 3.0, 4.0]).item()
    3.0
    """

    tail: float
    weight: float

    def __post_init__(self) -> None:
        check_tail(self.tail)
        number("weight", self.weight, "[0, 1]")

    def distort(self, survival: Tensor) -> Tensor:
        return survival.lerp(CVaR(self.tail).distort(survival), self.weight)

    def shortfall(self) -> Shortfall | None:
        return ((1 - self.weight) * CVaR(1.0) + self.weight * CVaR(self.tail)).shortfall()


@dataclass(frozen=True)
class VaR(Distorted):
    """The least cost that is exceeded with probability at most `tail`.

    A positive `window` averages the quantiles over `tail` plus or minus `window`.

    >>> VaR(tail=0.25)([1.0, 2.0, 3.0, 4.0]).item()
    3.0
    """

    tail: float
    window: float = field(default=0.0, repr=False)

    def __post_init__(self) -> None:
        check_tail(self.tail, "(0, 1)")
        number("window", self.window, f"[0, {min(self.tail, 1 - self.tail)}]")

    def distort(self, survival: Tensor) -> Tensor:
        if self.window:
            return ((survival - self.tail) / (2 * self.window) + 0.5).clamp(0, 1)
        # The tolerance absorbs the rounding of summed weights, float32 ones included.
        return (survival - self.tail * (1 + 1e-7)).sign().relu()

    def axioms(self) -> set[str]:
        return {"monotone", "cash_additive"}

    def smoothed(self, count: int) -> Risk:
        edge = min(self.tail, 1 - self.tail)
        return VaR(self.tail, self.window or min(edge / 2, 4 * (edge / count) ** 0.5))


@dataclass(frozen=True)
class Wang(Distorted):
    """Wang's transform: a normal cost scores its mean plus `aversion` standard deviations."""

    aversion: float

    def __post_init__(self) -> None:
        number("aversion", self.aversion)

    def distort(self, survival: Tensor) -> Tensor:
        return ndtr(ndtri(survival) + self.aversion)


@dataclass(frozen=True)
class Power(Distorted):
    """Proportional hazard, g(s) = s ** exponent; averse for an exponent below 1."""

    exponent: float

    def __post_init__(self) -> None:
        number("exponent", self.exponent, "(0, inf)")

    def distort(self, survival: Tensor) -> Tensor:
        return survival**self.exponent


@dataclass(frozen=True)
class DualPower(Distorted):
    """The expected worst of `exponent` independent draws.

    >>> DualPower(exponent=2)([0.0, 4.0]).item()
    3.0
    """

    exponent: float

    def __post_init__(self) -> None:
        number("exponent", self.exponent, "(0, inf)")

    def distort(self, survival: Tensor) -> Tensor:
        return 1 - (1 - survival) ** self.exponent


@dataclass(frozen=True)
class Gini(Distorted):
    """Mean plus `weight` times half the expected distance between two draws."""

    weight: float

    def __post_init__(self) -> None:
        number("weight", self.weight, "[0, 1]")

    def distort(self, survival: Tensor) -> Tensor:
        return survival * (1 + self.weight * (1 - survival))


@dataclass(frozen=True)
class Spectral(Distorted):
    """A weighted mean of the quantiles, from the best cost to the worst.

    `spectrum` is a function on [0, 1], or the weights of equally likely bins. It is normalised.

    >>> Spectral([0, 0, 1, 3])([1.0, 2.0, 3.0, 4.0]).item()
    3.75
    """

    spectrum: Sequence[float] | Curve

    def __post_init__(self) -> None:
        if not (self._knots.isfinite().all() and (self._knots.diff() >= 0).all()):
            raise ValueError("a spectrum must be finite, not negative and not all zero")

    @cached_property
    def _knots(self) -> Tensor:
        if callable(self.spectrum):
            bins = self.spectrum(_grid(2 * _SPECTRUM_BINS + 1)[1::2])
        else:
            bins = as_floats("spectrum", self.spectrum).double().flatten()
        mass = torch.cat([bins.new_zeros(1), bins.flip(0).cumsum(0)])
        return mass / mass[-1].abs()

    def distort(self, survival: Tensor) -> Tensor:
        knots = self._knots.to(survival)
        position = survival * (len(knots) - 1)
        left = position.long().clamp(max=len(knots) - 2)
        return knots[left].lerp(knots[left + 1], position - left)


@dataclass(frozen=True)
class RDEU(Risk):
    """Rank-dependent expected disutility: the distortion `g` of an increasing `v` of the cost."""

    g: Curve
    v: Curve

    def __post_init__(self) -> None:
        self.ranked  # noqa: B018 (checks g)

    @cached_property
    def ranked(self) -> Distortion:
        return Distortion(self.g)

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        return self.ranked(self.v(costs), weights)  # checked again, since v may overflow

    def axioms(self) -> set[str]:
        # v is the user's, so its shape is claimed only if it holds from -1e4 to 1e4.
        points = (20 * _grid() - 10).sinh()
        slopes = self.v(points).diff() / points.diff()
        if (slopes < 0).any():
            return set()
        bends = (slopes.diff() < -1e-9 * slopes[1:]).any()
        return {"monotone", "convex"} if self.ranked.convex and not bends else {"monotone"}
