"""Whole episodes: the one record that passes from envs to learners."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Totals:
    """All that scoring needs of some episodes."""

    signals: Tensor  # [signals, episodes] discounted totals, in float64
    env_steps: int
    cut: int  # episodes that were stopped by a limit that is not the task's own

    @property
    def costs(self) -> Tensor:
        """The totals of the objective's signal."""
        return self.signals[0]


@dataclass(frozen=True)
class Batch:
    """A row a step, with episodes laid end to end. Each one ends terminated or truncated.

    A task's own time limit terminates it. A truncated episode would have gone on. The signals are
    the objective's, and then each constraint's.
    """

    obs: Tensor  # [steps, columns], before the step
    action: Tensor  # as `Env.step` takes it
    cost: Tensor  # [steps, signals] in float64, raw and undiscounted
    terminated: Tensor
    truncated: Tensor
    final_obs: Tensor  # [episodes, columns]
    extras: dict[str, Tensor] = field(default_factory=dict)  # the actor's own, a row a step
    state: Tensor | None = None  # the env's before the step, if it can restart from one

    def __len__(self) -> int:
        return len(self.obs)

    @cached_property
    def last(self) -> Tensor:
        """Whether each step is its episode's last."""
        return self.terminated | self.truncated

    @cached_property
    def starts(self) -> Tensor:
        """The row of each episode's first step."""
        return self.last.roll(1).nonzero()[:, 0]

    @cached_property
    def episode(self) -> Tensor:
        return self.last.roll(1).cumsum(0) - 1

    @cached_property
    def time(self) -> Tensor:
        return torch.arange(len(self), device=self.obs.device) - self.starts[self.episode]

    @property
    def next_obs(self) -> Tensor:
        return self.obs.roll(-1, 0).index_put((self.last,), self.final_obs)

    def first(self, episodes: int) -> "Batch":
        rows = slice(int((self.episode < episodes).sum()))
        columns = self.obs, self.action, self.cost, self.terminated, self.truncated
        obs, action, cost, terminated, truncated = (column[rows] for column in columns)
        extras = {name: column[rows] for name, column in self.extras.items()}
        return Batch(obs, action, cost, terminated, truncated, self.final_obs[:episodes], extras)

    def picked(self, episodes: Tensor, most: int, device: torch.device) -> "Batch":
        """Those episodes without extras, each truncated after at `most` so many steps."""
        lengths = self.starts.diff(append=self.starts.new_tensor([len(self)]))[episodes]
        stops = lengths.clamp_(max=most).cumsum(0)
        steps = torch.arange(int(stops[-1]), device=stops.device)
        rows = steps + (self.starts[episodes] + lengths - stops).repeat_interleave(lengths)
        ends, terminated = rows[stops - 1], self.terminated[rows]
        after = self.obs[(ends + 1) % len(self)]
        final_obs = self.final_obs[episodes].where(self.last[ends].unsqueeze(-1), after)
        truncated = torch.isin(steps, stops - 1) & ~terminated
        columns = self.obs[rows], self.action[rows], self.cost[rows], terminated, truncated
        obs, action, cost, terminated, truncated = (column.to(device) for column in columns)
        return Batch(obs, action, cost, terminated, truncated, final_obs.to(device))

    def cost_so_far(self, discount: float) -> Tensor:
        """[steps, signals] the discounted costs of the episode's earlier steps."""
        paid = self._discounted(discount)
        before = torch.cat([torch.zeros_like(paid[:1]), paid[:-1].cumsum(0)])
        return before - before[self.starts][self.episode]

    def totals(self, discount: float) -> Tensor:
        """[signals, episodes] discounted totals."""
        paid, count = self._discounted(discount), len(self.final_obs)
        return torch.stack([x.new_zeros(count).index_add_(0, self.episode, x) for x in paid.T])

    def _discounted(self, discount: float) -> Tensor:
        return self.cost if discount == 1 else self.cost * discount ** self.time.double()[:, None]
