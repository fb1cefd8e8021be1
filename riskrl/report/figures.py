"""Numbers as text, with as many digits as it takes to tell them apart."""

import math
from collections.abc import Sequence


def figure(value: float, resolution: float = 0.0, digits: int = 5) -> str:
    """More `digits` if a difference of `resolution` would not show in them.

    >>> figure(3_000_000.126, 0.2), figure(1 / 3, 0.2), figure(-0.0)
    ('3000000.13', '0.33333', '0')
    """
    if 1e-12 * abs(value) < resolution < abs(value) < math.inf:
        digits = max(
            digits, math.floor(math.log10(abs(value))) - math.floor(math.log10(resolution)) + 2
        )
    return f"{value + 0:.{digits}g}"


def width(interval: Sequence[float]) -> float:
    return interval[1] - interval[0]


def span(interval: Sequence[float], digits: int = 5) -> str:
    """
    >>> span([1, 2.5]), span([1, math.inf])
    ('1 to 2.5', '1 to no upper end')
    """
    low, high = (figure(end, width(interval), digits) for end in interval)
    return f"{low} to {high}".replace("-inf", "no lower end").replace("inf", "no upper end")


def plus_or_minus(value: float, error: float, resolution: float = 0.0) -> str:
    """The error is left out when it lies beyond the digits shown."""
    shown = figure(value, resolution, 6)
    return shown + (f" ± {error:.2g}" if error > 5e-6 * abs(value) + 1e-300 else "")
