"""Stored experience, to be learnt from again."""

import hashlib
from typing import Any, NamedTuple

import torch
from gymnasium.spaces import Space
from torch import Tensor, nn

from riskrl.data.batch import Batch
from riskrl.data.spaces import categories

REPLAY_ROWS = 400_000
_MOST_NUMBERS = 500_000_000  # 2 GB
_MOST_STARTS = 2048
_BLOCK = 2**14  # rows that are saved together
BLOCK_NAMES, BLOCKS = "block_names", "blocks"  # keys of a ring's state


def replay_rows(*columns: Space, rows: int = REPLAY_ROWS, numbers: int = _MOST_NUMBERS) -> int:
    """`rows`, unless so many of those spaces would exceed the `numbers`."""
    return max(1, min(rows, numbers // sum(len(categories(space)) for space in columns)))


class ReplayBuffer(nn.Module):
    """A ring of the newest `capacity` rows, or of one batch if that is larger.

    Its state is in blocks named by their content, so a checkpoint need only write the new ones.
    """

    def __init__(self, capacity: int, device: torch.device) -> None:
        super().__init__()
        self.capacity, self.device = capacity, device
        self.clear()

    def clear(self) -> None:
        self._added = 0
        self._ring: list[Tensor] = []
        self._names: dict[int, str] = {}  # of the blocks that are unchanged since they got one

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    @property
    def columns(self) -> list[Tensor]:
        """To be read only. Consecutive steps are neighbours, and the last row is the first's."""
        return [column[: len(self)] for column in self._ring]

    def add(self, new: tuple[Tensor, ...]) -> None:
        if (count := len(new[0])) > self.capacity:
            self.capacity = count
            self.clear()
        if not self._ring:  # on a CPU, rows take memory only once they are written
            self._ring = [x.new_empty(self.capacity, *x.shape[1:], device=self.device) for x in new]
        rows = torch.arange(self._added, self._added + count, device=self.device)
        self._added += count
        self.write(rows % self.capacity, new)

    def write(self, rows: Tensor, values: tuple[Tensor, ...]) -> None:
        for column, value in zip(self._ring, values, strict=True):
            column[rows] = value.to(self.device)
        for block in (rows // _BLOCK).bincount().nonzero()[:, 0].tolist():
            self._names.pop(block, None)

    def ages(self, rows: Tensor) -> Tensor:
        """How many rows were added after each of these."""
        return (self._added - 1 - rows) % self.capacity

    def rows(self, picks: Tensor) -> list[Tensor]:
        return [column.index_select(0, picks) for column in self._ring]

    def sample(self, count: int) -> list[Tensor]:
        return self.rows(torch.randint(len(self), (count,), device=self.device))

    def get_extra_state(self) -> Any:
        blocks = list(zip(*(column.split(_BLOCK) for column in self.columns), strict=True))
        for number, block in enumerate(blocks):
            if number not in self._names:
                content = b"".join(column.cpu().numpy().tobytes() for column in block)
                self._names[number] = hashlib.sha256(content).hexdigest()[:32]
        names = [self._names[number] for number in range(len(blocks))]
        sizes = {"added": self._added, "capacity": self.capacity}
        return sizes | {BLOCK_NAMES: names, BLOCKS: dict(zip(names, blocks, strict=True))}

    def set_extra_state(self, state: Any) -> None:
        self.capacity = state["capacity"]
        self.clear()
        for name in state[BLOCK_NAMES]:
            self.add(state[BLOCKS][name])
        self._added, self._names = state["added"], dict(enumerate(state[BLOCK_NAMES]))


def stratified(weights: Tensor, count: int) -> Tensor:
    """`count` indices, each drawn in proportion to its weight, with the least noise."""
    mass, device = weights.double().cumsum(0), weights.device
    levels = (torch.arange(count, device=device) + torch.rand(1, device=device).double()) / count
    return torch.searchsorted(mass[:-1], levels * mass[-1], right=True)


def first_obs(steps: Any) -> Tensor:
    """Of up to 2,048 stored episodes, in a random order. One longer than the ring has no start."""
    starts = (steps.time == steps.time.min()).nonzero()[:, 0]
    return steps.obs[starts[torch.randperm(len(starts), device=starts.device)[:_MOST_STARTS]]]


class Transitions(NamedTuple):
    """With the costs of the objective's signal."""

    obs: Tensor
    time: Tensor
    cost_so_far: Tensor  # discounted to the episode's start
    action: Tensor
    cost: Tensor  # undiscounted
    not_done: Tensor  # true after a truncation too, since the task goes on
    next_obs: Tensor
    state: Tensor  # no columns unless it was asked for

    @classmethod
    def of(cls, batch: Batch, discount: float, with_state: bool = False) -> "Transitions":
        state = batch.state if with_state and batch.state is not None else batch.obs[:, :0]
        return cls(
            batch.obs,
            batch.time,
            batch.cost_so_far(discount)[:, 0],
            batch.action,
            batch.cost[:, 0],
            ~batch.terminated,
            batch.next_obs,
            state,
        )
