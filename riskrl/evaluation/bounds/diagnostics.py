"""Tests of an interval's premises: independent outcomes, and a finite variance."""

import math

import numpy as np
import torch

_MOST_ORDERED = 50_000  # outcomes; dependence that these hide is too weak to matter
_LEAST_Z, _PERMUTATIONS = 3.2, 300  # about one independent sample in 300 is called dependent
_LEAST_SPACINGS = 30
_MOST_SHARING = 40  # outcomes among which the variance is spread, if it is to be infinite


def shows_dependence(outcomes: np.ndarray) -> bool:
    """Whether neighbours are alike in rank, or in their distance from the middle.

    A permutation test of Bartlett-weighted autocorrelations. Sorted outcomes have no order to show.
    """
    steps = np.diff(outcomes)
    if (steps >= 0).all() or (steps <= 0).all():
        return False
    _, level, ties = np.unique(outcomes[-_MOST_ORDERED:], return_inverse=True, return_counts=True)
    shares = (ties.cumsum() - ties / 2)[level] / len(level)
    normal = torch.special.ndtri(torch.from_numpy(shares)).numpy()
    scores = np.stack([normal, normal**2])
    scores = (scores - scores.mean(1, keepdims=True)) / scores.std(1, keepdims=True).clip(1e-9)
    found, rng = _clustering(scores), np.random.default_rng(0)
    shuffled = (scores[:, rng.permutation(len(level))] for _ in range(_PERMUTATIONS))
    return found > _LEAST_Z and all(_clustering(x) < found for x in shuffled)


def _clustering(scores: np.ndarray) -> float:
    """The largest z of a variance ratio (Lo and MacKinlay, 1988), over windows of 2, 8, 32, ..."""
    count, sums = scores.shape[1], scores.cumsum(1)
    largest, size = 0.0, 2
    while 8 * size <= count:
        ratio = np.square(sums[:, size:] - sums[:, :-size]).mean(1).max() / size
        error = math.sqrt(2 * (2 * size - 1) * (size - 1) / (3 * size * count))
        largest, size = max(largest, (ratio - 1) / error), 4 * size
    return largest


def has_heavy_tail(values: np.ndarray) -> bool:
    """Whether the largest of centred `values` fall off like a power too low for a variance.

    Under a tail of index 1/ξ, i times the i-th spacing from the top falls as i^-ξ. Its logarithm
    makes little of one wide gap, such as that between rare disasters and all else.
    """
    most = int(min(len(values) / 5, 3 * math.sqrt(len(values))))
    top = np.sort(np.partition(values, -most - 1)[-most - 1 :])[::-1]
    spacings = -np.diff(top)
    ranks = np.flatnonzero(spacings > 1e-12 * np.abs(top[:-1])) + 1
    if len(ranks) < _LEAST_SPACINGS:
        return False
    slope = np.polyfit(np.log(ranks), np.log(ranks * spacings[ranks - 1]), 1)[0]
    squares = np.square(values / np.abs(values).max())
    sharing = squares.sum() ** 2 / np.square(squares[values > 0]).sum()
    return bool(slope < -0.5 and sharing < _MOST_SHARING)
