"""Bounds on the entropic risk by betting against its mean (Waudby-Smith and Ramdas, 2024)."""

import math

import numpy as np
from scipy import optimize, special

_STAKES = 2.0 ** -np.arange(8)[:, None]
_MOST_VALUES = 50_000


def entropic_bounds(
    aversion: float, costs: np.ndarray, low: float, high: float, miss: float
) -> tuple[float, float]:
    """Each end fails with a chance of at most `miss`."""
    heavy, light = (high, low) if aversion > 0 else (low, high)  # by exp(aversion * cost)
    # A share is exp(aversion * cost), moved and stretched onto [0, 1]. Logarithms keep its digits.
    floor = aversion * (light - heavy)
    stretch = math.log(-math.expm1(floor))
    with np.errstate(divide="ignore"):
        logs = aversion * (costs - heavy) + np.log(-np.expm1(aversion * (light - costs))) - stretch
        logs = np.sort(logs.clip(max=0))
        rest = _least_log_mean(np.log(-np.expm1(logs[::-1])), miss)
    means = np.array([_least_log_mean(logs, miss), math.log(-math.expm1(rest))])
    ends = np.clip(heavy + np.logaddexp(means + stretch, floor) / aversion, low, high)
    return float(ends.min()), float(ends.max())


def _least_log_mean(ascending: np.ndarray, miss: float) -> float:
    """Of shares given as logarithms: the mean below which a gambler would have grown 1 / `miss`
    times as rich."""
    step = -(len(ascending) // -_MOST_VALUES)  # rounding down to every so many only costs wealth
    values = ascending[::step]
    counts = np.minimum(step, len(ascending) - step * np.arange(len(values)))
    with np.errstate(divide="ignore"):
        kept, staked = np.log1p(-_STAKES), np.log(_STAKES)

    def surplus(log_mean: float) -> float:
        growth = np.logaddexp(kept, staked + values - log_mean) @ counts
        return special.logsumexp(growth) - math.log(len(_STAKES) / miss)

    least = values[np.isfinite(values)].min(initial=0) - 100
    return optimize.brentq(surplus, least, 0, xtol=1e-13) if surplus(least) > 0 else -math.inf
