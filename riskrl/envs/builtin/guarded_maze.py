"""A grid version of the guarded maze of Greenberg, Chow, Ghavamzadeh and Mannor (2022)."""

from dataclasses import dataclass

import torch
from gymnasium import spaces
from torch import Tensor

from riskrl.checks import number
from riskrl.envs.base import Outcomes
from riskrl.envs.finite import FiniteEnv

_MAP = (
    "########"
    "#......#"
    "#.####.#"
    "#....#.#"
    "#....#.#"
    "#....#G#"
    "#S...!.#"
    "########"
)  # fmt: skip
_MOVES = (-8, 1, 8, -1)  # up, right, down, left
_PAID_STEPS, _PRIZE = 32, 10


@dataclass
class GuardedMaze(FiniteEnv):
    """The short way to the goal passes a guard who adds noise to the cost; the long way is sure.

    A state is the cell and the number of steps paid for. Only the cell is observed.
    """

    guard_sd: float = 30.0

    horizon = 100

    def __post_init__(self) -> None:
        number("env.guard_sd", self.guard_sd, "[0, inf)")
        self.observation_space = spaces.Discrete(len(_MAP))
        self.action_space = spaces.Discrete(len(_MOVES))
        self._next = torch.tensor(
            [
                cell if "#" in (mark, _MAP[(cell + move) % len(_MAP)]) else cell + move
                for cell, mark in enumerate(_MAP)
                for move in _MOVES
            ],
            dtype=torch.float64,
        )

    def starts(self) -> tuple[Tensor, Tensor]:
        return self._next.new_ones(1), self._next.new_tensor([[_MAP.index("S"), 0]])

    def observe(self, state: Tensor) -> Tensor:
        return state[:, :1]

    def outcomes(self, state: Tensor, action: Tensor) -> Outcomes:
        self._next = self._next.to(state.device)
        cell = self._next.index_select(0, state[:, 0].long() * len(_MOVES) + action).unsqueeze(-1)
        paid = (state[:, 1:] + 1).clamp(max=_PAID_STEPS)
        done, guarded = cell == _MAP.index("G"), cell == _MAP.index("!")
        cost = paid - state[:, 1:] - _PRIZE * done
        after = torch.stack([cell, paid], -1)
        return Outcomes(torch.ones_like(cost), after, cost, done, self.guard_sd * guarded.double())
