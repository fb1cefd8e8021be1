"""The shortfall form of a measure, which turns its static risk into an ordinary expected cost."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Curve = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Shortfall:
    """The form `min over b of cash * b + E[loss(Z - b)]`, with a convex `loss`.

    `linear` says that the threshold b makes no difference, as for the mean.
    """

    loss: Curve
    cash: float = 1.0
    linear: bool = False

    @property
    def hinged(self) -> bool:
        """Whether the loss is straight on both sides of 0, as CVaR's is."""
        probes = torch.tensor([-1e9, -1e-9, 1e-9, 1e9], dtype=torch.float64, device="cpu")
        slopes = self.slope(probes)
        return bool((slopes[::2] == slopes[1::2]).all())

    def slope(self, excess: Tensor) -> Tensor:
        with torch.inference_mode(False), torch.enable_grad():
            excess = excess.detach().clone().requires_grad_()
            return torch.autograd.grad(self.loss(excess).sum(), excess)[0]

    def where_slope(self, slope: float) -> float:
        """The excess at which the loss becomes steeper than `slope`, within plus or minus 1e13."""
        end = torch.tensor(30.0, dtype=torch.float64, device="cpu")
        low, high = bisect(lambda x: self.slope(x.sinh()) - slope, -end, end, 100)
        return float(((low + high) / 2).sinh())


def bisect(rising: Curve, low: Tensor, high: Tensor, rounds: int = 48) -> tuple[Tensor, Tensor]:
    """Narrow [low, high] around the point where `rising` turns positive."""
    for _ in range(rounds):
        middle = (low + high) / 2
        past = rising(middle) > 0
        low, high = torch.where(past, low, middle), torch.where(past, middle, high)
    return low, high
