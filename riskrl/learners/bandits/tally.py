"""What each arm has cost so far, in a fixed amount of memory."""

from dataclasses import dataclass

import numpy as np

_ATOMS = 128


@dataclass
class Tally:
    """Ascending `costs` and their `counts`, both [replicas, arms, atoms].

    Exact up to 128 distinct costs an arm. Then the two closest merge at their mean, which can only
    lower a convex measure, so that an optimistic index stays optimistic.
    """

    costs: np.ndarray
    counts: np.ndarray

    @classmethod
    def empty(cls, replicas: int, arms: int) -> "Tally":
        return cls(*np.zeros((2, replicas, arms, _ATOMS)))

    def add(self, arm: np.ndarray, cost: np.ndarray) -> None:
        """One pull in each replica."""
        rows = np.arange(len(arm))
        costs, counts = self.costs[rows, arm], self.counts[rows, arm]
        costs = np.where(counts > 0, costs, cost[:, None])  # a spare atom lies among real costs
        costs, counts = np.c_[costs, cost], np.c_[counts, np.ones_like(cost)]
        order = rows[:, None], costs.argsort(kind="stable")
        costs, counts = costs[order], counts[order]

        both = counts[:, 1:] + counts[:, :-1]
        share, gap = counts[:, 1:] / np.maximum(both, 1), np.diff(costs)
        first = (counts[:, :-1] * share * gap**2).argmin(-1)
        costs[rows, first] += (share * gap)[rows, first]
        counts[rows, first] = both[rows, first]
        kept = rows[:, None], np.arange(_ATOMS) + (np.arange(_ATOMS) > first[:, None])
        self.costs[rows, arm], self.counts[rows, arm] = costs[kept], counts[kept]
