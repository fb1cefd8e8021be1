"""Ranked measures in NumPy, whose selection and sorting are many times faster than torch's.

These give values only. Each returns None for input that the general path must look at.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_CHUNK = 2**20


def ranked(distort: Callable[[Tensor], Tensor], costs: np.ndarray) -> np.ndarray | None:
    """Any distortion of equally likely costs."""
    size, ascending = costs.shape[-1], np.sort(costs)
    if not np.isfinite(ascending[..., [0, -1]]).all():
        return None
    value = ascending[..., 0].astype(np.float64)
    for first in range(0, size - 1, _CHUNK):
        gaps = np.diff(ascending[..., first : first + _CHUNK + 1].astype(np.float64, copy=False))
        worse = size - 1 - first - np.arange(gaps.shape[-1])
        if (shares := distort(torch.from_numpy(worse / size))).requires_grad:
            return None
        value = value + gaps @ shares.double().numpy()
    return value


def cvar(tail: float, costs: np.ndarray) -> np.ndarray | None:
    size = costs.shape[-1]
    edge = size - math.ceil(tail * size)
    if size <= 1024:
        parted = np.sort(costs)
        least = parted[..., 0]
    else:
        parted, least = np.partition(costs, edge), costs.min()
    threshold = parted[..., edge, None].astype(np.float64)
    value = threshold[..., 0] + (parted[..., edge:] - threshold).sum(-1) / (tail * size)
    return value if np.isfinite(value + least).all() else None


def weighted_cvar(tail: float, costs: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """Sorts only the largest costs: enough of them to fill the tail in every row."""
    size, count = costs.shape[-1], int(1.3 * tail * costs.shape[-1]) + 12
    if weights.shape not in (costs.shape, (size,)) or count > size / 2:
        return None
    room = tail * weights.sum(-1, dtype=np.float64, keepdims=True)
    if not (weights.min() >= 0 and np.isfinite(costs.min() + room).all() and (room > 0).all()):
        return None
    places = np.argpartition(costs, size - count)[..., size - count :]
    places = np.take_along_axis(places, np.take_along_axis(costs, places, -1).argsort(), -1)[
        ..., ::-1
    ]
    largest = np.take_along_axis(costs, places, -1).astype(np.float64)
    mass = np.take_along_axis(np.broadcast_to(weights, costs.shape), places, -1).cumsum(
        -1, np.float64
    )
    if not ((mass[..., -1:] >= room).all() and np.isfinite(largest[..., 0]).all()):
        return None
    return largest[..., -1] - (np.diff(largest) * np.minimum(mass[..., :-1] / room, 1)).sum(-1)
