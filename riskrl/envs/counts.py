"""What has been seen of a finite problem: how often each outcome has followed each action."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from riskrl.data.batch import Batch
from riskrl.data.rows import RowIndex
from riskrl.envs.table import END

MOST_COUNTS = 50_000_000
_EXACT_COSTS = 16  # kept apart for each pair and successor; further ones join their neighbours
_CHUNK = 20_000  # steps that are matched at once


class Steps(NamedTuple):
    """With numbered states. The successor of a step that terminates is END."""

    state: np.ndarray
    action: np.ndarray
    successor: np.ndarray
    cost: np.ndarray  # of the objective's signal

    @classmethod
    def of(cls, batch: Batch, index: RowIndex) -> "Steps":
        successor = index(batch.next_obs.cpu()).masked_fill(batch.terminated.cpu(), END)
        columns = index(batch.obs.cpu()), batch.action, successor, batch.cost[:, 0]
        return cls(*(column.cpu().numpy() for column in columns))

    def rows(self, picks: np.ndarray | slice) -> "Steps":
        return Steps(*(column[picks] for column in self))


class Counts(nn.Module):
    """Several tallies over one list of K outcomes for each pair, which grows as they are met.

    A continuous cost is clustered by online k-means. That keeps its mean, and a cost
    far from all others, such as a rare disaster, still gets an outcome of its own.
    """

    def __init__(self, tallies: tuple[int, ...], states: int, actions: int) -> None:
        super().__init__()
        self.successor = np.zeros((states, actions, 1), int)
        self.cost, self.seen = np.zeros((2, states, actions, 1))  # `seen` sums the tallies
        self.tallies = np.zeros((*tallies, states, actions, 1))

    def add(self, steps: Steps, tally: tuple[np.ndarray, ...] = (), weight: Any = 1.0) -> None:
        """`tally` has each step's index on each of the tallies' own axes."""
        weight = np.broadcast_to(weight, steps.cost.shape)
        for first in range(0, len(weight), _CHUNK):
            rows = slice(first, first + _CHUNK)
            part = steps.rows(rows)
            place = part.state, part.action, self._outcomes(part)
            np.add.at(self.tallies, (*(axis[rows] for axis in tally), *place), weight[rows])
            np.add.at(self.seen, place, weight[rows])
            shift = weight[rows] * (part.cost - self.cost[place]) / self.seen[place]
            np.add.at(self.cost, place, shift)

    def _outcomes(self, steps: Steps) -> np.ndarray:
        """The number of each step's outcome. Each round lists one new outcome for a pair."""
        pair, cost = (steps.state, steps.action), steps.cost[:, None]
        while True:
            listed, costs = self.seen[pair] > 0, self.cost[pair]
            alike = listed & (self.successor[pair] == steps.successor[:, None])
            distance = np.where(alike, np.abs(costs - cost), np.inf)
            farthest = distance.max(1, where=alike, initial=0)
            near = farthest / _EXACT_COSTS * (alike.sum(1) >= _EXACT_COSTS)
            if not len(new := np.flatnonzero(distance.min(1) > near)):
                return distance.argmin(1)
            _, first = np.unique(np.column_stack(pair)[new], return_index=True, axis=0)
            fresh, free = steps.rows(new[first]), listed[new[first]].sum(1)
            self._make_room(free.max() + 1)
            place = fresh.state, fresh.action, free
            self.successor[place], self.cost[place] = fresh.successor, fresh.cost
            self.seen[place] = 1e-9  # listed, and not yet counted

    def _make_room(self, outcomes: int) -> None:
        if (more := outcomes - self.cost.shape[-1]) <= 0:
            return
        if self.tallies[..., 0].size * outcomes > MOST_COUNTS:
            raise ValueError(
                f"an action has {outcomes:,} outcomes, which makes over {MOST_COUNTS:,} counts; "
                "use fewer replicas, or a learner with a network"
            )
        for name, array in self._arrays().items():
            setattr(self, name, np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, more)]))

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: vars(self)[name] for name in ("successor", "cost", "seen", "tallies")}

    def get_extra_state(self) -> Any:
        return {name: torch.from_numpy(array) for name, array in self._arrays().items()}

    def set_extra_state(self, state: Any) -> None:
        for name in self._arrays():
            setattr(self, name, state[name].numpy().copy())
