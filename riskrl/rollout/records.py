"""What playing episodes takes, and what it leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

# (the time, observations, costs so far) -> (inputs, samples, actions)
Decide = Callable[[int | Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
Player = Callable[[Tensor], Decide]  # from the numbers of the episodes that are under way


class Steps(NamedTuple):
    """One row for each step of each episode, in the order in which they were played."""

    episode: Tensor
    time: Tensor
    inputs: Tensor  # as `Policy.inputs` makes them
    sample: Tensor  # as the head drew it
    cost: Tensor  # discounted to the episode's start
    spent: Tensor  # the discounted cost so far, this step's included
    state: Tensor  # the env's, before the step

    def last_rows(self) -> Tensor:
        """The row of each episode's last step."""
        rows = torch.arange(len(self.episode), device=self.episode.device)
        ends = rows.new_zeros(int(self.episode.max()) + 1)
        return ends.scatter_reduce_(0, self.episode, rows, "amax")


@dataclass(frozen=True)
class Episodes:
    totals: Tensor  # [n] discounted total costs, in float64
    env_steps: int
    cut: int  # how many were still going when a limit that is not the task's own stopped them


def require_finite(env: object, what: str, values: Tensor) -> None:
    if not values.sum().isfinite():
        raise ValueError(f"{env} returned a NaN or infinite {what}; riskrl.check_env may help")


def fresh_seed() -> int:
    """For the env's draws, which then depend neither on the policy nor on when episodes end."""
    return int(torch.randint(2**62, (), device="cpu"))
