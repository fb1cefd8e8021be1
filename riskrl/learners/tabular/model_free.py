"""Distributional value iteration with optimism, for entropic risk (Liang and Luo)."""

import numpy as np
import torch

from riskrl.learners.tabular.bonuses import Exponential
from riskrl.learners.tabular.episodic import Episodic, Evidence
from riskrl.solvers.lattice import common_step

_MOST_POINTS = 256


class RodiModelFree(Episodic):
    """Mixes the next states' cost distributions, and moves their worst mass to the best cost.

    Distributions lie on a grid above the least possible total, exactly if the costs share one.
    """

    measures, takes = Exponential.measures, Exponential.takes
    needs = (*Episodic.needs, "no discount")
    _later: np.ndarray  # [R, S + 1, points] the next step's distribution functions

    def _spacing(self) -> float:
        world = self.world
        coarsest = (world.ceiling[0] - world.floor[0]) / _MOST_POINTS or 1.0
        seen = world.counts.cost[world.counts.seen > 0].clip(world.least, world.most)
        costs = np.concatenate([seen, world.low.ravel(), [world.most * (not world.ends)]])
        return max(common_step(torch.from_numpy(costs - world.least)) or 0, coarsest)

    def backup(
        self, time: int, later: np.ndarray, evidence: Evidence, rng: np.random.Generator
    ) -> np.ndarray:
        world, counts = self.world, self.world.counts
        if time == world.horizon - 1:
            self._later, self._step = np.ones((self.replicas, world.states + 1, 1)), self._spacing()
        step = self._step
        points = np.arange(round((world.ceiling[time] - world.floor[time]) / step) + 2)
        # Distribution functions, padded with a 0 on the left. Beyond the right end they are 1.
        known = np.zeros((self.replicas, world.states + 1, len(points) + 2))
        known[..., 1:], size = 1, self._later.shape[-1]
        known[..., 1 : size + 1] = self._later
        known[:, -1, 1:] = _reached(np.arange(len(points) + 1), -world.floor[time + 1] / step)

        place = points - ((counts.cost - world.least) / step)[..., None]
        left = np.floor(place + 1e-9)
        rows, part = counts.successor[..., None] % (world.states + 1), (place - left).clip(0)
        index = rows * known.shape[-1] + (left.astype(int) + 1).clip(0, len(points))
        flat = known.reshape(self.replicas, -1)
        shifted = flat.take(index, 1)
        if part.max() > 1e-8:  # a cost between two points is split between them
            shifted += part * (left >= -1) * (flat.take(index + 1, 1) - shifted)
        best = _reached(points, ((world.low - world.least) / step)[..., None])
        mixed = (evidence.model[..., None, :] @ shifted)[..., 0, :]
        cdf = np.minimum(mixed + np.minimum(evidence.radius, 1)[..., None] * best, best)
        cdf[..., -1] = 1

        values = world.risk(world.floor[time] + step * points, np.diff(cdf, prepend=0).clip(0))
        greedy = np.take_along_axis(cdf, values.argmin(-1)[..., None, None], 2)[:, :, 0]
        self._later = np.concatenate([greedy, greedy[:, :1]], 1)
        return values


def _reached(points: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The distribution function of a sure cost, split between the points beside `place`."""
    return (points + 1 - np.round(place, 8)).clip(0, 1)
