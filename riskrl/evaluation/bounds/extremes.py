"""The best and the worst distribution near a sample (Liang and Luo, 2023).

`atoms` are ascending, [..., n], and begin and end with the ends of the support. `cdf` is the chance
of each or less.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from riskrl.risk.base import Risk
from riskrl.risk.moments import MeanStd, MeanVariance, Variance


def masses(cdf: Tensor) -> Tensor:
    return cdf.diff(prepend=torch.zeros_like(cdf[..., :1])).clamp(min=0)


def sup_ball(cdf: Tensor, radius: Tensor | float) -> tuple[Tensor, Tensor]:
    """The best and the worst distribution function within `radius` everywhere."""
    worst = (cdf - radius).clamp(min=0)
    worst[..., -1] = 1
    return (cdf + radius).clamp(max=1), worst


def wasserstein_best(atoms: Tensor, weights: Tensor, radius: float) -> Tensor:
    """The atoms, capped where that takes `radius` off the mean."""
    mass, moment = weights.flip(0).cumsum(0), (weights * atoms).flip(0).cumsum(0)
    return atoms.clamp(max=((moment - radius) / mass)[mass > 0].max().clamp(min=atoms[0]))


def wasserstein_worst(atoms: Tensor, weights: Tensor, radius: float) -> Tensor:
    """The weights, once the largest atoms have moved to the top at a price of `radius`."""
    price = weights * (atoms[-1] - atoms)
    left = radius - (price.flip(0).cumsum(0).flip(0) - price)
    moved = weights * (left / price).nan_to_num(0).clamp(0, 1)
    return torch.cat([(weights - moved)[:-1], (weights - moved)[-1:] + moved.sum()])


def is_spread(risk: Risk) -> bool:
    """Whether the measure is one of the mean and the variance, which has bounds of its own."""
    return isinstance(risk, Variance | MeanStd | MeanVariance)


def least_spread(risk: Risk, atoms: Tensor, best: Tensor, worst: Tensor, zooms: int = 12) -> Tensor:
    """The least risk between two distribution functions: all mass is drawn towards one point."""
    atoms, best, worst = (x.unsqueeze(-2) for x in (atoms, best, worst))

    def squeezed(level: Tensor) -> Tensor:
        point = atoms[..., :1].lerp(atoms[..., -1:], level)
        weights = masses(worst).where(atoms < point, masses(best) * (atoms > point))
        rest = (1 - weights.sum(-1, keepdim=True)).clamp(min=0)
        costs = torch.cat([atoms.expand_as(weights), point], -1)
        return risk.evaluate(costs, torch.cat([weights, rest], -1))

    return _least(squeezed, atoms[..., :1], zooms)


def most_spread(risk: Risk, atoms: Tensor, best: Tensor, worst: Tensor) -> Tensor:
    """The most risk between them: mass is pushed out to both sides of one level."""
    atoms, best, worst = (x.unsqueeze(-2) for x in (atoms, best, worst))

    def spread(level: Tensor) -> Tensor:
        weights = masses(level.clamp(worst, best))
        return -risk.evaluate(atoms.expand_as(weights), weights)

    return -_least(spread, atoms[..., :1], 12)


def _least(function: Callable[[Tensor], Tensor], like: Tensor, zooms: int) -> Tensor:
    """Over levels in [0, 1], by a grid that closes in on its best point."""
    grid = torch.linspace(-1, 1, 21, dtype=torch.float64, device=like.device).unsqueeze(-1)
    centre = torch.full_like(like, 0.5)
    for zoom in range(zooms):
        levels = (centre + 0.5 * 0.1**zoom * grid).clamp(0, 1)
        least, place = function(levels).min(-1)
        centre = levels.gather(-2, place[..., None, None])
    return least
