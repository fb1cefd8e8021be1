"""Runs of consecutive stored steps, for targets that look several steps ahead."""

from typing import NamedTuple

import torch
from torch import Tensor

from riskrl.data.batch import Batch
from riskrl.data.replay import ReplayBuffer
from riskrl.problem import Problem

WINDOW = 16  # steps
_OUTLIER = 10  # mean distances from the median cost, beyond which a step is replayed more often


class Steps(NamedTuple):
    """A row a step, with episodes laid end to end."""

    obs: Tensor
    time: Tensor
    cost_so_far: Tensor  # [steps, signals], as is the cost
    cost: Tensor
    action: Tensor
    ends: Tensor  # whether no cost follows; false where a log merely breaks off

    @classmethod
    def of(cls, batch: Batch, problem: Problem) -> "Steps":
        ends = batch.terminated | (batch.time + 1 >= problem.horizon)
        paid = batch.cost_so_far(problem.discount)
        return cls(batch.obs, batch.time, paid, batch.cost, batch.action, ends)


class Windows:
    """Draws them from the buffer as it stands. If there are outlying costs, about half hold one and
    are weighted back, so that every round meets its share of rare disasters."""

    def __init__(self, buffer: ReplayBuffer) -> None:
        cost = Steps(*buffer.columns).cost
        self.least, self.most = cost.aminmax(dim=0)
        distance = (cost - cost.median(0).values).abs()
        outlying = (distance / distance.mean(0).clamp(min=1e-300) - _OUTLIER).relu().sum(1)
        ahead = torch.stack([outlying.roll(-offset) for offset in range(WINDOW)]).sum(0)
        priority = 1 + ahead / ahead.mean().clamp(min=1e-300)
        self.buffer, self.priority = buffer, priority / priority.mean()

    def draw(self, count: int) -> tuple[Steps, Tensor]:
        """`count` windows, each with the step after it, and the rows' importance weights. A row
        whose outcome is not among them has a weight of 0."""
        starts = self.priority.multinomial(count, replacement=True).unsqueeze(-1)
        offsets = torch.arange(WINDOW + 1, device=starts.device)
        steps = Steps(*self.buffer.rows((starts + offsets).flatten() % len(self.buffer)))
        weight = ((offsets < WINDOW) / self.priority[starts]).flatten()
        return steps, weight * (steps.ends | (steps.time.roll(-1) == steps.time + 1))
