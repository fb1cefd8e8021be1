"""`confidence_interval`: picks a valid method, and applies the measure to its extremes."""

import contextlib
import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from riskrl.checks import number, span, unknown
from riskrl.evaluation.bounds import band, extremes, lipschitz
from riskrl.evaluation.bounds.betting import entropic_bounds
from riskrl.evaluation.bounds.diagnostics import shows_dependence
from riskrl.evaluation.bounds.estimates import approximate
from riskrl.risk.base import Measure, Risk, as_risk
from riskrl.risk.check import axioms_of
from riskrl.risk.distribution import as_floats
from riskrl.risk.influence import gradients
from riskrl.risk.utility import Entropic

_BALLS = ("dkw", "wasserstein", "llc", "glc", "llc_wasserstein", "glc_wasserstein")
_FAR = np.array([1e3, 1e12, 1e40, 1e100])  # times the size of the costs
METHODS = ("betting", "band", *_BALLS, "approximate")  # the tightest guarantee first


def valid_methods(risk: Risk) -> list[str]:
    axioms = axioms_of(risk)
    entropic = isinstance(risk, Entropic) and risk.aversion != 0
    ordered, convex = (
        "monotone" in axioms or extremes.is_spread(risk),
        {"monotone", "convex"} <= axioms,
    )
    steady = lipschitz.has_constant(risk)
    valid = [entropic, ordered, ordered, convex or entropic, steady, steady]
    valid += [steady and "convex" in axioms] * 2 + [True]
    return [method for method, holds in zip(METHODS, valid, strict=True) if holds]


def confidence_interval(
    risk: Measure,
    costs: Any,
    level: float = 0.95,
    support: tuple[float, float] | None = None,
    method: str | None = None,
    radius: float | None = None,
) -> tuple[float, float]:
    """Bounds that hold the true risk of independent `costs` with a chance of at least `level`.

    `support` is the range that the costs are known to lie in. An end that would need more of it is
    infinite. `method` defaults to the tightest that is valid for the measure; "approximate" needs
    no support and guarantees nothing. `radius` replaces that of a ball. If the order of the costs
    shows dependence, "approximate" allows for it, and the other methods warn.

    >>> from riskrl import CVaR
    >>> confidence_interval(CVaR(0.5), [0.0, 1.0] * 100, support=(0, 1))[1]
    1.0
    """
    risk, level = as_risk(risk), number("level", level, "[0.5, 1)", "0.95 is usual")
    sample = as_floats("costs", costs).detach().double().cpu()
    if sample.ndim != 1:
        raise ValueError(f"costs must be one sample, not of shape {tuple(sample.shape)}")
    bounds = bounds_of(risk, sample, level, support, method, radius)
    if not shows_dependence(sample.numpy()):
        return bounds
    if method == "approximate":
        return approximate(risk, sample, level, dependent=True)[1]
    warnings.warn(
        "neighbouring costs depend on each other, so these bounds carry no guarantee; use "
        'method="approximate"',
        stacklevel=2,
    )
    return bounds


def bounds_of(
    risk: Risk,
    sample: Tensor,
    level: float,
    support: tuple[float, float] | None,
    method: str | None,
    radius: float | None = None,
) -> tuple[float, float]:
    """The same for costs that are taken to be independent."""
    sample, miss = sample.double().cpu(), (1 - level) / 2
    low, high = (-math.inf, math.inf) if support is None else span("support", support)
    method = _checked(risk, method, math.isfinite(high - low), radius)
    if method == "approximate":
        return approximate(risk, sample, level)[1]
    sample = torch.from_numpy(np.sort(sample.numpy()))
    risk(sample[[0, -1]] if len(sample) else sample)  # refuses NaN and an empty sample
    if sample[0] < low or sample[-1] > high:
        raise ValueError(
            f"the costs run from {sample[0]:g} to {sample[-1]:g}, beyond the support "
            f"({low:g}, {high:g}); give a range that holds every possible cost"
        )
    if method == "betting":
        assert isinstance(risk, Entropic)
        return entropic_bounds(risk.aversion, sample.numpy(), low, high, miss)

    count = len(sample)
    if radius is None:
        radius = math.sqrt(-math.log(miss) / (2 * count))
        radius *= high - low if method.endswith("wasserstein") else 1
    if method in ("band", "dkw"):
        kept = _ranks(count, 10_000 if extremes.is_spread(risk) else 100_000)
        atoms = torch.cat([sample.new_tensor([low]), sample[kept - 1], sample.new_tensor([high])])
        # Between two atoms that are kept, the band is as wide as it is anywhere there.
        before, at = np.append(kept - 1, [count, count]), np.r_[0, kept, count]
        if method == "band":
            return _between(risk, atoms, *_band(before, at, count, miss, risk.deciding_tail))
        best, worst = (extremes.sup_ball(torch.from_numpy(x / count), radius) for x in (before, at))
        return _between(risk, atoms, best[0], worst[1])

    atoms = torch.cat([sample.new_tensor([low]), sample, sample.new_tensor([high])])
    cdf = (torch.arange(len(atoms)).to(atoms) / count).clamp(max=1)
    if method == "wasserstein":
        return _wasserstein(risk, atoms, extremes.masses(cdf), radius)
    return _lipschitz(risk, atoms, cdf, radius, method)


def _checked(risk: Risk, method: str | None, bounded: bool, radius: float | None) -> str:
    valid = valid_methods(risk)
    if method is None:
        method = "dkw" if radius is not None else "band" if not bounded else valid[0]
        method = "band" if method == "approximate" else method  # never by default
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if method not in valid:
        raise ValueError(f"method={method} is not valid for {risk}; use {' or '.join(valid)}")
    if not bounded and method not in ("band", "dkw", "approximate"):
        raise ValueError(f"method={method} needs a finite support; give one, or use method=band")
    if radius is not None and number("radius", radius, "[0, inf)") >= 0 and method not in _BALLS:
        raise ValueError(f"method={method} takes no radius; use dkw or wasserstein")
    return method


def _ranks(count: int, most: int) -> np.ndarray:
    """All of them, or about `most` that crowd towards both ends."""
    if count <= most:
        return np.arange(count) + 1
    levels = (1 - np.cos(np.linspace(0, np.pi, most))) / 2
    return np.unique((levels * (count - 1)).round().astype(int)) + 1


def _band(
    before: np.ndarray, at: np.ndarray, count: int, miss: float, tail: float
) -> tuple[Tensor, Tensor]:
    """The j-th largest cost is exceeded with the chance of the j-th smallest uniform draw."""
    best = np.append(1 - band.floors(count - before[:-2], count, miss, tail), [1, 1])
    worst = np.r_[0, 1 - band.ceilings(count + 1 - at[1:-1], count, miss, tail), 1]
    return torch.from_numpy(best), torch.from_numpy(worst)


def _between(risk: Risk, atoms: Tensor, best: Tensor, worst: Tensor) -> tuple[float, float]:
    if not extremes.is_spread(risk):
        return _risk_of(risk, atoms, best, -math.inf), _risk_of(risk, atoms, worst, math.inf)
    if not atoms.isfinite().all():
        return -math.inf if risk.cash_additive else 0.0, math.inf
    least, most = (
        f(risk, atoms, best, worst) for f in (extremes.least_spread, extremes.most_spread)
    )
    return float(least), float(most)


def _risk_of(risk: Risk, atoms: Tensor, cdf: Tensor, unbounded: float) -> float:
    """An infinite atom stands far away, and the bound holds only if its distance is no matter."""
    size, weights = float(atoms[1:-1].abs().max()) or 1.0, extremes.masses(cdf)
    atoms, weights = atoms[weights > 0], weights[weights > 0]
    if atoms.isfinite().all():
        return float(risk(atoms, weights))
    # The measure's slope there is exactly 0 if it ignores them, however far away they stand.
    with contextlib.suppress(ValueError):  # an overflow
        slopes = [gradients(risk, atoms.nan_to_num(0, x, -x), weights)[0] for x in _FAR * size]
        if all(slope[atoms.isinf()].abs().max() <= 1e-12 * slope.abs().sum() for slope in slopes):
            return float(risk(atoms.nan_to_num(0, x := 1e3 * size, -x), weights))
    return unbounded


def _wasserstein(risk: Risk, atoms: Tensor, weights: Tensor, radius: float) -> tuple[float, float]:
    if isinstance(risk, Entropic) and risk.aversion < 0:  # the mirror image is convex
        low, high = _wasserstein(Entropic(-risk.aversion), -atoms.flip(0), weights.flip(0), radius)
        return -high, -low
    best = risk(extremes.wasserstein_best(atoms, weights, radius), weights)
    return float(best), float(risk(atoms, extremes.wasserstein_worst(atoms, weights, radius)))


def _lipschitz(
    risk: Risk, atoms: Tensor, cdf: Tensor, radius: float, method: str
) -> tuple[float, float]:
    weights, wasserstein = extremes.masses(cdf), method.endswith("wasserstein")
    if wasserstein:
        best = extremes.wasserstein_best(atoms, weights, radius), weights
    else:
        best = atoms, extremes.masses(extremes.sup_ball(cdf, radius)[0])
    local, ends = best[1] if method.startswith("llc") else None, atoms[[0, -1]]
    reach = radius * lipschitz.constant(risk, best[0], local, (*ends.tolist(),), wasserstein)
    least, most = risk(ends.unsqueeze(-1)) if risk.monotone else (0.0, risk(ends))
    value = risk(atoms, weights)
    return max(float(value - reach), float(least)), min(float(value + reach), float(most))
