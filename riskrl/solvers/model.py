"""A table over a horizon, and the backward induction that the solvers share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from riskrl.envs.table import END, Table, Unsolvable, check_size
from riskrl.policies.agent import Agent
from riskrl.problem import LONGEST, Problem
from riskrl.risk.distribution import expectation

MOST_EDGES = 100_000_000
_TIE = 1e-13  # a relative difference that only rounding makes
Backup = Callable[[Tensor, Tensor, int], Tensor]  # (outcomes, their chances, the time)


@dataclass(frozen=True)
class Solution:
    """The true optimum lies within `error` of `optimum`."""

    optimum: float
    error: float = 0.0
    cut_at: int | None = None  # `env.max_steps`, if that applied
    find_agent: Callable[[], Agent] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def agent(self) -> Agent:
        """A policy that reaches the optimum."""
        if self.find_agent is None:
            raise Unsolvable("this optimum comes from a grid of continuous actions; train an agent")
        return self.find_agent()


class Edges(NamedTuple):
    """The possible outcomes of some rows, such as state-action pairs, one after another."""

    row: Tensor
    prob: Tensor
    successor: Tensor
    cost: Tensor
    slack: Tensor
    place: Tensor  # among all possible outcomes


class Model:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.horizon, self.discount = problem, problem.horizon, problem.discount
        if self.horizon == LONGEST:
            check_size("steps", problem.env.horizon or problem.env.max_steps or 0, LONGEST)
        self.table: Table = problem.table
        self.states, self.actions, _ = self.table.prob.shape
        possible = self.table.prob > 0
        table = self.table
        columns = (table.prob, table.successor, table.cost, table.slack)
        self._edges = [column[possible] for column in columns]
        self._possible, self._costs = possible, {problem.signal: self._edges[2]}
        self.signal = problem.signal
        self.fan_out = possible.sum(-1).flatten()
        self._first = self.fan_out.cumsum(0) - self.fan_out
        self.open_ended = problem.open_ended
        self.cut_at = self.horizon if problem.cuts and not self.open_ended else None
        # A problem that never ends is solved up to where the discount has all but erased it.
        endless = problem.endless and not problem.cuts
        left = self.discount**self.horizon / (1 - self.discount) if endless else 0.0
        self.truncation = left * float(table.cost[possible].abs().max())

    def edges(self, pairs: Tensor, time: int, ending: bool = True) -> Edges:
        """The outcomes of `state * actions + action`, with costs discounted to the start.

        Unless `ending` is false, every outcome of the last step ends its episode.
        """
        counts = self.fan_out[pairs]
        row = torch.repeat_interleave(counts)
        index = (self._first[pairs] - counts.cumsum(0) + counts)[row] + torch.arange(len(row))
        prob, successor, cost, slack = (column[index] for column in self._edges)
        if ending and time == self.horizon - 1:
            successor = torch.full_like(successor, END)
        worth = self.discount**time
        return Edges(row, prob, successor, cost * worth, slack * worth, index)

    def costs(self, signal: str, edges: Edges, time: int) -> Tensor:
        """Those of any signal on the `edges`, discounted to the start."""
        if signal not in self._costs:
            self._costs[signal] = self.table.signals[signal][self._possible]
        return self._costs[signal][edges.place] * self.discount**time

    def pairs(self, states: Tensor) -> Tensor:
        return (states.unsqueeze(-1) * self.actions + torch.arange(self.actions)).flatten()

    @cached_property
    def layers(self) -> list[Tensor]:
        """The states that can be met at each time, for as long as there are any."""
        layers = [self.table.start.nonzero()[:, 0]]
        while len(layers) < self.horizon:
            successors = self.edges(self.pairs(layers[-1]), 0, ending=False).successor
            if not len(states := successors[successors != END].unique()):
                break
            settled = torch.equal(states, layers[-1])
            repeats = self.horizon - len(layers) if settled else 1
            entries = (sum(map(len, layers)) + repeats * len(states)) * self.table.prob[0].numel()
            check_size("outcomes over the horizon", entries, MOST_EDGES)
            layers += [states] * repeats
        return layers

    @cached_property
    def least_means(self) -> list[Tensor]:
        return self.induct(lambda outcomes, prob, _: expectation(outcomes, prob))

    def action_means(self, time: int, states: Tensor) -> Tensor:
        """[n, A] the least mean of the costs to come after each action."""
        states, place = states.unique(return_inverse=True)
        outcomes = self.outcomes(time, states, self.least_means[time + 1])
        return expectation(outcomes, self.table.prob[states])[place]

    def best_actions(self, time: int, states: Tensor, values: Tensor) -> Tensor:
        """[n, A, m] values -> [n, m]. Among equal ones, the better mean decides."""
        least = values.amin(1, keepdim=True)
        means = self.action_means(time, states).unsqueeze(-1)
        return means.where(values <= least + _TIE * least.abs(), torch.inf).argmin(1)

    def outcomes(self, time: int, states: Tensor, later: Tensor, slack: float = 0) -> Tensor:
        """[n, A, K] cost + V', discounted to the start."""
        table = self.table
        cost = (table.cost[states] + slack * table.slack[states]) * self.discount**time
        return cost + later[table.successor[states]]

    def induct(self, backup: Backup, best: Callable = torch.amin, slack: float = 0) -> list[Tensor]:
        """V = best over actions of backup(cost + V'), for each time, discounted to the start.

        Each has one more entry than there are states, so that index END reads 0.
        `slack` moves each continuous cost by that multiple of its uncertainty.
        """
        table = self.table
        values = [table.start.new_zeros(self.states + 1)]
        for time, states in reversed(list(enumerate(self.layers))):
            outcomes = self.outcomes(time, states, values[-1], slack)
            best_values = best(backup(outcomes, table.prob[states], time), -1)
            values.append(torch.zeros_like(values[0]).index_copy(0, states, best_values))
        return values[::-1]


def weighted_sums(values: Tensor, source: Tensor, weight: Tensor, row: Tensor) -> Tensor:
    """For each of the ascending `row`s, the sum of weight * values[source], copying no values."""
    starts = torch.searchsorted(row, torch.arange(int(row[-1]) + 1))
    return embedding_bag(source, values, starts, mode="sum", per_sample_weights=weight)


def merge(states: Tensor, cost_so_far: Tensor, resolution: float) -> tuple[Tensor, int]:
    """Number the distinct (state, cost so far) pairs. Returns each one's number, and the count."""
    # NumPy sorts several times faster.
    levels, level = np.unique((cost_so_far / resolution).round().numpy(), return_inverse=True)
    keys, number = np.unique(states.numpy() * len(levels) + level, return_inverse=True)
    return torch.from_numpy(number), len(keys)
