"""A sample's risk with the best interval on offer, as reports show it."""

import math
from typing import TypedDict

from torch import Tensor

from riskrl.evaluation.bounds.estimates import estimate
from riskrl.risk.base import Risk


class Score(TypedDict):
    measure: str
    risk: float
    interval: list[float]
    guaranteed: bool
    thin: bool


class Verdict(Score):
    limit: float
    verdict: str


def scored(
    risk: Risk,
    costs: Tensor,
    support: tuple[float, float] | None,
    level: float = 0.95,
    method: str | None = None,
    independent: int | None = None,
) -> Score:
    """Guaranteed if the support allows it, and else approximate.

    `thin` marks an approximate interval whose tail holds too few outcomes to be trusted.
    `independent` counts the observations behind `costs`, if they are resampled from fewer.
    """
    found = estimate(risk, costs).resampled(min(1, (independent or math.inf) / len(costs)))
    interval, guaranteed = found.interval(level), False
    if support is not None or method is not None:
        from riskrl.evaluation.bounds.interval import (  # SciPy loads slowly
            confidence_interval,
            valid_methods,
        )

        if method is not None or valid_methods(risk) != ["approximate"]:
            bounds = confidence_interval(risk, costs, level, support, method)
            if method is not None or math.isfinite(bounds[1] - bounds[0]):
                interval, guaranteed = bounds, method != "approximate"
    return {
        "measure": str(risk),
        "risk": found.value,
        "interval": list(interval),
        "guaranteed": guaranteed,
        "thin": found.thin and not guaranteed,
    }


def verdict(score: Score, limit: float) -> Verdict:
    """A constraint is met or violated only if a trusted interval lies wholly on one side."""
    low, high = score["interval"]
    word = (
        "violated" if low > limit else "met" if high <= limit and not score["thin"] else "undecided"
    )
    return {**score, "limit": limit, "verdict": word}
