"""The chance of a bad outcome."""

from dataclasses import dataclass, field

from torch import Tensor

from riskrl.checks import number
from riskrl.risk.base import Risk
from riskrl.risk.distribution import expectation
from riskrl.risk.moments import Variance


@dataclass(frozen=True)
class Chance(Risk):
    """The probability that the cost exceeds `above`, mostly of use as a constraint.

    With a positive `window`, a cost counts in full only so many deviations beyond `above`.

    >>> Chance(above=2)([0.0, 2.0, 2.0, 3.0]).item()
    0.25
    """

    above: float = 0.0
    window: float = field(default=0.0, repr=False)

    def __post_init__(self) -> None:
        number("above", self.above)
        number("window", self.window, "[0, inf)")

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        excess = costs - self.above
        if not self.window:
            return expectation(excess.sign().relu(), weights)
        width = (
            self.window * Variance().evaluate(costs.detach(), weights.detach()).sqrt()[..., None]
        )
        return expectation((excess.relu() / width.clamp(min=1e-100)).clamp(max=1), weights)

    def axioms(self) -> set[str]:
        return set() if self.window else {"monotone"}

    def exceedance(self) -> float | None:
        return None if self.window else self.above

    def smoothed(self, count: int) -> Risk:
        return Chance(self.above, self.window or 2 * count ** (-1 / 3))
