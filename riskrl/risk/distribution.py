"""Users' costs and weights, turned into a distribution that every measure can trust."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

# An outcome of weight zero keeps its cost, so that it has an influence, unless the cost is this
# many times the supported ones: then it would overflow or swamp their digits.
_FAR = 1e6


def as_floats(name: str, values: Any) -> Tensor:
    """Floating tensors pass unchanged; all else becomes what NumPy would make of it.

    A DataFrame's rows are its outcomes, so they become the last axis.
    """
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(values).T if hasattr(values, "columns") else np.asarray(values)
            dtype = np.float32 if array.dtype == np.float32 else np.float64
            values = torch.from_numpy(np.require(array, dtype, ["C", "W"]))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be an array of numbers: {error}") from None
    return values if values.is_floating_point() else values.double()


def distribution(costs: Tensor, weights: Any = None) -> tuple[Tensor, Tensor]:
    """Finite float64 costs, and weights of the same shape that sum to 1 over the last axis."""
    if costs.ndim == 0 or costs.shape[-1] == 0:
        raise ValueError("the sample is empty: costs need a last axis with at least one outcome")
    costs = costs.double()
    if weights is None:
        weights = equal_weights(costs)
    else:
        costs, weights = _weighted(costs, as_floats("weights", weights).to(costs))
    if not costs.isfinite().all():
        kind = "NaN" if costs.isnan().any() else "an infinite value"
        raise ValueError(f"costs contain {kind}; drop or replace those outcomes")
    return costs, weights


def equal_weights(costs: Tensor) -> Tensor:
    return costs.new_full((), 1 / costs.shape[-1]).expand_as(costs)


def expectation(values: Tensor, weights: Tensor, keepdim: bool = False) -> Tensor:
    return (values * weights).sum(-1, keepdim=keepdim)


def worst(costs: Tensor, weights: Tensor) -> Tensor:
    """The largest cost of positive weight, detached, with shape [..., 1]."""
    return costs.detach().masked_fill(weights == 0, -torch.inf).amax(-1, keepdim=True)


def _weighted(costs: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    sizes = zip(costs.shape[::-1], weights.shape[::-1], strict=False)
    if weights.shape[-1:] != costs.shape[-1:] or any(a != b and 1 not in (a, b) for a, b in sizes):
        raise ValueError(
            f"the shape of weights, {tuple(weights.shape)}, does not match that of costs, "
            f"{tuple(costs.shape)}: give one weight for each outcome on the last axis"
        )
    if not weights.isfinite().all():
        raise ValueError("weights contain NaN or an infinite value")
    if (weights < 0).any():
        raise ValueError("weights must not be negative")
    total = weights.sum(-1, keepdim=True)
    if (total == 0).any():
        raise ValueError("weights sum to zero: at least one outcome needs a positive weight")
    costs, weights = torch.broadcast_tensors(costs, weights / total)
    hidden = (weights == 0) & ~costs.isnan()
    if hidden.any():
        if weights.requires_grad:
            costs = torch.where(hidden, costs.detach(), costs)  # or an overflow would give NaN
            hidden = hidden & (costs.abs() > _FAR * (1 + worst(costs.abs(), weights)))
        costs = torch.where(hidden, worst(costs, weights), costs)
    return costs, weights
