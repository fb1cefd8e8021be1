"""How fast a measure can change with the distribution: the baselines for the tighter bounds.

A measure that is concave in the weights is steepest at the best distribution of a ball.
So each constant is read off the influence function there.
"""

import torch
from torch import Tensor

from riskrl.risk.base import Risk
from riskrl.risk.distortion import RDEU, Distorted
from riskrl.risk.influence import influence
from riskrl.risk.moments import Variance


def has_constant(risk: Risk) -> bool:
    ranked = risk.ranked if isinstance(risk, RDEU) else risk
    if isinstance(ranked, Distorted):
        tiny = torch.tensor([1e-9, 1e-7], dtype=torch.float64, device="cpu")
        near, far = ranked.distort(tiny) / tiny
        return risk.monotone and ranked.convex and bool(near < 1.001 * far)
    return isinstance(risk, Variance) or (risk.monotone and risk.shortfall() is not None)


def constant(
    risk: Risk, atoms: Tensor, best: Tensor | None, ends: tuple[float, float], wasserstein: bool
) -> Tensor:
    """Local if `best` holds the weights of the ball's best distribution, and else global."""
    low, high = ends
    if best is None or not risk.monotone:
        atoms, best = torch.full_like(atoms[..., :1], low), torch.ones_like(atoms[..., :1])
    step = 1e-7 * (high - low)
    probes = atoms.new_tensor([high, high + step] if wasserstein else [low, high])
    probes = probes.expand(*atoms.shape[:-1], 2)
    slopes = influence(risk, torch.cat([atoms, probes], -1), torch.cat([best, 0 * probes], -1))
    return (slopes[..., -1] - slopes[..., -2]) / (step if wasserstein else 1)
