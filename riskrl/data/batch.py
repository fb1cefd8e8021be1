"""Whole episodes: the one record that passes from envs to learners."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

MAIN = 0  # the signal that is minus the reward


@dataclass(frozen=True)
class Totals:
    """All that scoring needs of some episodes."""

    costs: Tensor  # [episodes] discounted totals, in float64
    env_steps: int
    cut: int  # episodes that were stopped by a limit that is not the task's own


@dataclass(frozen=True)
class Batch:
    """A row a step, with episodes laid end to end. Each one ends terminated or truncated.

    A task's own time limit terminates it. A truncated episode would have gone on.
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

    def cost_so_far(self, discount: float) -> Tensor:
        """[steps] the discounted main cost of the episode's earlier steps."""
        paid = self._discounted(discount)
        before = torch.cat([paid.new_zeros(1), paid[:-1].cumsum(0)])
        return before - before[self.starts][self.episode]

    def totals(self, discount: float) -> Tensor:
        """[episodes] discounted totals of the main cost."""
        paid = self._discounted(discount)
        return paid.new_zeros(len(self.final_obs)).index_add_(0, self.episode, paid)

    def _discounted(self, discount: float) -> Tensor:
        cost = self.cost[:, MAIN]
        return cost if discount == 1 else cost * discount ** self.time.double()
