"""Checks of users' arguments, with messages that name the cause and the way out."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

ALPHA_ADVICE = (
    "papers use alpha for both the tail and its complement, so riskrl calls it tail: "
    "tail=0.05 is the worst 5%"
)


def number(name: str, value: object, within: str = "(-inf, inf)", hint: str = "") -> float:
    """Return `value` if it is a number in the interval `within`, written like "(0, 1]"."""
    low, high = (float(end) for end in within[1:-1].split(","))
    x = math.nan if isinstance(value, bool) or not isinstance(value, numbers.Real) else float(value)
    if low < x < high or (x, within[0]) == (low, "[") or (x, within[-1]) == (high, "]"):
        return x
    wanted = "a finite number" if within == "(-inf, inf)" else f"a number in {within}"
    raise ValueError(f"{name} must be {wanted}, got {value!r}" + (f"; {hint}" if hint else ""))


def whole(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int; a whole float such as 1e6 passes."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    integral = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if integral and least <= (count := int(str(value))) <= most:
        return count
    within = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    raise ValueError(f"{name} must be a whole number {within}, got {value!r}")


def span(name: str, value: Any) -> tuple[float, float]:
    """Return `value` as a pair of ascending ends, either of which may be infinite or None."""
    try:
        low, high = value
        low = -math.inf if low is None else float(low)
        high = math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise ValueError(f"{name} must be a least and a greater most, such as [0,1]; got {value!r}")
    return low, high


def unknown(kind: str, name: object, options: Iterable[str]) -> ValueError:
    """The error for a name that is not among `options`."""
    options = sorted(options)
    close = difflib.get_close_matches(str(name), options, n=1)
    guess = f" Did you mean {close[0]}?" if close else ""
    return ValueError(f"unknown {kind} {name!r}.{guess} Choices: {', '.join(options) or 'none'}")
