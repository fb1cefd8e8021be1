"""Stored steps, to be learnt from again."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from riskrl.problem import Problem
from riskrl.rollout import Steps

_MOST_NUMBERS = 12_000_000  # every checkpoint holds them


class Transitions(NamedTuple):
    state: Tensor
    time: Tensor
    spent: Tensor  # the discounted cost before this step
    action: Tensor
    cost: Tensor  # in the money of its own time
    going: Tensor  # whether the episode went on,
    following: Tensor  # and if so, to this state

    def rows(self, picks: Tensor) -> "Transitions":
        return Transitions(*(column.index_select(0, picks) for column in self))


def transitions(problem: Problem, steps: Steps, actions: Tensor) -> Transitions:
    """Without the last step of an endless episode: what followed it was not seen."""
    order = steps.episode.argsort(stable=True)
    episode, time, state = steps.episode[order], steps.time[order], steps.state[order]
    cost = steps.cost[order] / problem.discount ** time.double()
    going = (episode.roll(-1) == episode) & (time.roll(-1) > time)
    spent = (steps.spent - steps.cost)[order]
    whole = Transitions(state, time, spent, actions[order], cost, going, state.roll(-1, 0))
    unseen = (time == problem.horizon - 1) & (time > 0) & problem.endless
    return whole.rows((~unseen).nonzero()[:, 0])


class Memory(nn.Module):
    """The newest `capacity` transitions, or fewer if they are large."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        super().__init__()
        self.capacity, self.device = capacity, device
        self.columns: list[Tensor] = []

    @property
    def stored(self) -> Transitions:
        return Transitions(*self.columns)

    def add(self, new: Transitions) -> None:
        most = min(self.capacity, _MOST_NUMBERS // sum(column.shape[1:].numel() for column in new))
        old = self.columns or [column[:0] for column in new]
        kept = max(0, most - len(new.cost))
        self.columns = [torch.cat([a, b[:kept]]) for a, b in zip(new, old, strict=True)]

    def sample(self, count: int) -> Transitions:
        return self.stored.rows(torch.randint(len(self.columns[0]), (count,), device=self.device))

    def reach(self, problem: Problem, time: Tensor) -> tuple[Tensor, Tensor]:
        """The least and the most that can be paid from `time` on, by the costs seen."""
        left, discount = problem.horizon - time.double() * (not problem.endless), problem.discount
        left = left if discount == 1 else (1 - discount**left) / (1 - discount)
        least, most = self.stored.cost.aminmax()
        return left * least.clamp(max=0), left * most.clamp(min=0)

    def get_extra_state(self) -> Any:
        return self.columns

    def set_extra_state(self, state: Any) -> None:
        self.columns = [column.to(self.device) for column in state]
