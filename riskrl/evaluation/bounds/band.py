"""Bounds on all order statistics of a uniform sample at once (Berk and Jones, 1979)."""

import math
from functools import lru_cache

import numpy as np
from scipy import optimize, special

_MOST_CALIBRATED = 1000  # order statistics; for more, a martingale is as good to a few percent


def ceilings(ranks: np.ndarray, count: int, miss: float, tail: float = 1.0) -> np.ndarray:
    """s, such that U_(j) <= s_j for all j but for a chance `miss`. Only s below `tail` count."""
    if count * tail > _MOST_CALIBRATED:
        return 1 - _martingale_floors(count + 1 - ranks, count, miss, 1 - tail, 1)
    return _beta_band(count, calibrate(count, miss, tail, True), tail, True)[ranks - 1]


def floors(ranks: np.ndarray, count: int, miss: float, tail: float = 1.0) -> np.ndarray:
    """r, such that U_(j) >= r_j for all j but for a chance `miss`. Only r below `tail` count."""
    if count * tail > _MOST_CALIBRATED:
        return _martingale_floors(ranks, count, miss, 0, tail)
    return _beta_band(count, calibrate(count, miss, tail, False), tail, False)[ranks - 1]


@lru_cache(64)
def calibrate(count: int, miss: float, tail: float, upper: bool) -> float:
    """The largest chance of a miss at each order statistic that keeps the total within `miss`."""

    def slack(log_chance: float) -> float:
        band = _beta_band(count, math.exp(log_chance), tail, upper)
        return stays_below(band if upper else 1 - band[::-1]) - (1 - miss)

    if slack(math.log(miss)) >= -1e-12:
        return miss
    tolerance = 1e-11 if count * tail <= 20 else 1e-2
    root = optimize.brentq(slack, math.log(miss / count / 2), math.log(miss), xtol=tolerance)
    return math.exp(root - tolerance)


def stays_below(bounds: np.ndarray) -> float:
    """P(U_(j) <= bounds[j] for all j): a Poisson process must keep up, and end at the count."""
    count = len(bounds)
    edges = np.unique(np.append(bounds, 1.0))
    needs = np.searchsorted(bounds, edges, "right").tolist()
    mass, least = np.ones(1), 0  # the chances of having counted `least`, `least` + 1, ...
    for rate, need in zip((count * np.diff(edges, prepend=0)).tolist(), needs, strict=True):
        reach = 9 * math.sqrt(rate) + 12
        arrivals = np.arange(max(0, int(rate - reach)), int(rate + reach))
        mass, least = np.convolve(mass, _poisson(arrivals, rate)), least + int(arrivals[0])
        mass, least = mass[max(need - least, 0) : count - least + 1], max(need, least)
        if not len(likely := np.flatnonzero(mass > 1e-25)):
            return 0.0
        mass = mass[: likely[-1] + 1]
    return float(mass[0] / _poisson(np.array(count), count))


def _poisson(arrivals: np.ndarray, rate: float) -> np.ndarray:
    return np.exp(special.xlogy(arrivals, rate) - rate - special.gammaln(arrivals + 1))


def _beta_band(count: int, prob: float, tail: float, upper: bool) -> np.ndarray:
    ranks = np.arange(1, min(count, int(count * tail + 8 * math.sqrt(count * tail) + 40)) + 1)
    band = np.ones(count)
    band[: len(ranks)] = special.betaincinv(ranks, count - ranks + 1, 1 - prob if upper else prob)
    return np.where(band < tail, band, 1.0 if upper else tail)


def _martingale_floors(
    ranks: np.ndarray, count: int, miss: float, first: float, last: float
) -> np.ndarray:
    """Tight for shares of the sample from `first` to `last`.

    With N(t) points below t, (1 + k / t) ** N(t) is a martingale as t falls from 1. Ville's
    inequality bounds it for all t at once, and a few stakes k share the chance of a miss.
    """
    low, high = special.logit(np.clip([first, last], 3 / count, 1 - 3 / count))
    parts = math.ceil((high - low) / 1.5)
    odds = np.linspace(low, high, 2 * parts + 1)[1::2]
    level, shares = math.log(parts / miss), special.expit(odds)
    aims = special.expit(odds - np.sqrt(2 * level / (count * shares * (1 - shares))))
    band = np.zeros(len(ranks))
    for stake in (shares - aims) / (1 - shares):
        exponent = np.minimum((level + count * math.log1p(stake)) / ranks, 700)
        np.maximum(band, stake / np.expm1(exponent), out=band)
    return band
