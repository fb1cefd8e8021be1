"""A problem with discrete spaces, as tabular learners meet it: by playing episodes."""

import contextlib
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from riskrl.collectors.source import EnvSource
from riskrl.data.batch import Batch
from riskrl.data.rows import RowIndex
from riskrl.data.spaces import categories, whole_ranges
from riskrl.envs.counts import MOST_COUNTS, Counts, Steps
from riskrl.envs.fitted import FittedModel
from riskrl.envs.signals import MAIN
from riskrl.envs.table import END, Table, Unsolvable
from riskrl.learners.base import Unfit
from riskrl.learners.tabular.truth import Truth, apply
from riskrl.policies.actor import Step
from riskrl.problem import Problem

_ROOM = 4  # outcomes of a pair, which the counts must have room for at the start
_UNSEEN_GAIN = 2.0  # a step may gain this multiple of the most that one has gained so far
_FORESIGHT = 2  # an endless task is planned for this multiple of its longest episode


class World(nn.Module):
    """Values have one more entry than there are states, so that the successor END reads 0.

    Where the env has a table, that gives the range of each pair's cost, and the `truth` to
    measure regret by. All else is learnt.
    """

    longest: Tensor  # episode
    starts: Tensor  # how many episodes began in each state

    def __init__(self, problem: Problem, tallies: tuple[int, ...]) -> None:
        super().__init__()
        self.problem, self.discount, table = problem, problem.discount, None
        with contextlib.suppress(Unsolvable):
            table = problem.table
        ranges = whole_ranges(problem.env.observation_space) or []
        if table is None and not ranges:
            raise Unfit(f"needs discrete observations or a table, unlike {problem.env}")
        self.states = len(table.start) if table else math.prod(map(len, ranges))
        (self.actions,) = categories(problem.env.action_space)
        size = math.prod(tallies) * self.states * self.actions
        if (size := size * (table.prob.shape[-1] if table else _ROOM)) > MOST_COUNTS:
            raise Unfit(f"would keep {size:,} counts, and the limit is {MOST_COUNTS:,}")
        self.index = RowIndex(table.observation if table else _product(ranges))
        self.counts = Counts(tallies, self.states, self.actions)
        self.truth = table and Truth(problem, table)
        self.register_buffer("longest", torch.tensor(1))
        self.register_buffer("starts", torch.zeros(self.states, dtype=torch.long))
        self.ends = not table or bool((table.successor[table.prob > 0] == END).any())
        self._ranges = table and _cost_ranges(table)
        self.update_ranges()

    def update_ranges(self) -> None:
        """Of each pair's cost, of any step's and, for each time, of all costs from then on."""
        problem, seen = self.problem, self.counts.cost
        declared = problem.env.source.cost_range if problem.signal == MAIN else None
        if self._ranges:
            self.low, self.high = self._ranges
            least, most = declared or (self.low.min(), self.high.max())
        else:
            least, most = declared or (_UNSEEN_GAIN * seen.min(initial=0), seen.max(initial=0))
            self.low, self.high = (np.full((self.states, self.actions), x) for x in (least, most))
        self.least, self.most = (min(least, 0), max(most, 0)) if self.ends else (least, most)
        self.horizon = problem.horizon
        if problem.endless:
            self.horizon = min(self.horizon, _FORESIGHT * int(self.longest))
        left = np.append((self.discount ** np.arange(self.horizon)).cumsum()[::-1], 0)
        self.floor, self.ceiling = self.least * left, self.most * left

    def risk(self, costs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return apply(self.problem.risk, costs, weights)

    def ahead(self, values: np.ndarray) -> np.ndarray:
        """[..., S + 1] -> [..., S, A, K] cost + discount V(s'), of the outcomes seen."""
        return self.counts.cost + self.discount * values[..., self.counts.successor]

    def play(
        self, choose: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray], episodes: int
    ) -> tuple[Batch, Steps]:
        """`choose` maps times, episodes' numbers and states to actions."""
        batch = EnvSource(self.problem).collect(_Player(self.index, choose), episodes)
        steps = Steps.of(batch, self.index)
        self.longest.clamp_(min=int(batch.time.max()) + 1)
        first = steps.state[batch.starts.cpu().numpy()]
        self.starts += self.starts.new_tensor(np.bincount(first, minlength=self.states))
        return batch, steps

    def fitted_model(self) -> FittedModel:
        """From all replicas' counts. A task with a time limit has a tally for its last step."""
        problem, tallies = self.problem, self.counts.tallies.sum(1)
        last = tallies[-1] * (not problem.endless)
        both, horizon = np.stack([tallies.sum(0) - last, last]), problem.horizon
        known = problem.env, None if problem.endless else horizon, self.index.rows
        return FittedModel.of_counts(*known, self.starts.cpu().numpy(), self.counts, both)


class _Player:
    """Its state is the time and the episode's number."""

    signals: tuple[str, ...] = ()

    def __init__(self, index: RowIndex, choose: Callable[..., np.ndarray]) -> None:
        self.index, self.choose = index, choose

    def initial_state(self, episodes: int, device: torch.device) -> Tensor:
        self._tick = torch.tensor([1, 0], device=device)
        return torch.arange(episodes, device=device).outer(1 - self._tick)

    def step(self, obs: Tensor, last_cost: Tensor, state: Tensor) -> Step:
        action = self.choose(*state.cpu().numpy().T, self.index(obs.cpu()).numpy())
        return torch.from_numpy(action).to(obs.device), state + self._tick, {}


def _product(ranges: list[range]) -> Tensor:
    grids = np.meshgrid(*ranges, indexing="ij")
    return torch.from_numpy(np.stack(grids, -1).reshape(-1, len(ranges)))


def _cost_ranges(table: Table) -> tuple[np.ndarray, np.ndarray]:
    cost, possible = table.cost.numpy(), table.prob.numpy() > 0
    return (
        cost.min(-1, where=possible, initial=np.inf),
        cost.max(-1, where=possible, initial=-np.inf),
    )
