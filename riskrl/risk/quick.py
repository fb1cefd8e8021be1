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
    count = math.ceil(tail * size)
    largest = _with_largest_last(costs, count)[..., -count:]
    threshold = largest[..., :1].astype(np.float64)
    value = threshold[..., 0] + (largest - threshold).sum(-1) / (tail * size)
    return value if np.isfinite(value + costs.min()).all() else None


def _with_largest_last(costs: np.ndarray, count: int) -> np.ndarray:
    return np.sort(costs) if costs.shape[-1] <= 1024 else np.partition(costs, -count)


def weighted_cvar(tail: float, costs: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """Sorts only the largest costs: enough of them to fill the tail in every row."""
    size, count = costs.shape[-1], int(1.3 * tail * costs.shape[-1]) + 12
    if weights.shape not in (costs.shape, (size,)) or count > size / 2:
        return None
    room = tail * weights.sum(-1, dtype=np.float64, keepdims=True)
    if not (weights.min() >= 0 and np.isfinite(costs.min() + room).all() and (room > 0).all()):
        return None
    places = np.flatnonzero(costs >= _with_largest_last(costs, count)[..., -count, None])
    if len(places) != count * (costs.size // size):  # ties
        firsts = np.arange(0, costs.size, size).reshape(*costs.shape[:-1], 1)
        places = firsts + np.argpartition(costs, -count)[..., -count:]
    places = places.reshape(*costs.shape[:-1], count)
    places = np.take_along_axis(places, (-costs.take(places)).argsort(), -1)
    largest = costs.take(places).astype(np.float64)
    mass = weights.take(places if weights.ndim > 1 else places % size).cumsum(-1, np.float64)
    if not ((mass[..., -1:] >= room).all() and np.isfinite(largest[..., 0]).all()):
        return None
    return largest[..., -1] - (np.diff(largest) * np.minimum(mass[..., :-1] / room, 1)).sum(-1)
