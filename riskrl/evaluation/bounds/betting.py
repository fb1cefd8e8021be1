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
    span = math.expm1(aversion * (light - heavy))
    shares = np.sort(np.clip(1 - np.expm1(aversion * (costs - heavy)) / span, 0, 1))
    means = np.array([_least_mean(shares, miss), 1 - _least_mean(1 - shares[::-1], miss)])
    with np.errstate(divide="ignore"):
        ends = np.clip(heavy + np.log1p((1 - means) * span) / aversion, low, high)
    return float(ends.min()), float(ends.max())


def _least_mean(ascending: np.ndarray, miss: float) -> float:
    """The mean below which a gambler would have grown 1 / `miss` times as rich."""
    step = -(len(ascending) // -_MOST_VALUES)  # rounding down to every so many only costs wealth
    values = ascending[::step]
    counts = np.minimum(step, len(ascending) - step * np.arange(len(values)))

    def surplus(log_mean: float) -> float:
        with np.errstate(divide="ignore"):
            growth = np.log(1 - _STAKES + _STAKES * values / math.exp(log_mean)) @ counts
        return special.logsumexp(growth) - math.log(len(_STAKES) / miss)

    return math.exp(optimize.brentq(surplus, -100, 0, xtol=1e-13)) if surplus(-100) > 0 else 0.0
