"""How many episodes to play, learnt from the episodes so far."""

import math

import torch
from torch import Tensor, nn

from riskrl.data.batch import Batch
from riskrl.problem import Problem

_MOST_NUMBERS = 50_000_000  # of features in one batch: 200 MB, and eight times that on a GPU


class BatchSize(nn.Module):
    """Turns a number of env steps into a number of episodes."""

    length: Tensor

    def __init__(self, problem: Problem, features: int) -> None:
        super().__init__()
        self._most_steps = min(2**19, _MOST_NUMBERS // features) * min(problem.scale, 8)
        # A run keeps its number of updates on any device, so it grows as far as its batches can.
        self.scale = min(problem.scale, self._most_steps // 20_000) or 1
        self.register_buffer("length", torch.tensor(float(problem.horizon), dtype=torch.float64))

    def episodes(self, steps: float) -> int:
        return max(2, math.ceil(steps / float(self.length)))

    def batch(self, steps: float, at_least: float, left: int) -> int:
        """Episodes for `steps`, or `at_least` many, within the memory and the steps `left`."""
        wanted = max(self.episodes(steps), math.ceil(at_least))
        return min(wanted, self.episodes(min(left, self._most_steps)))

    def observe(self, batch: Batch) -> None:
        self.length.fill_(len(batch) / len(batch.final_obs))
