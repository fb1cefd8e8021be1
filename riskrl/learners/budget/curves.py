"""Piecewise-linear functions."""

import torch
from torch import Tensor


def interpolate(x: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """Constant beyond the ascending `knots`, which may repeat."""
    right = torch.searchsorted(knots, x.contiguous()).clamp(1, len(knots) - 1)
    low, high = knots[right - 1], knots[right]
    share = ((x - low) / (high - low)).nan_to_num(0).clamp(0, 1)
    return values[right - 1].lerp(values[right], share)
