"""A betting game whose safe and bold optima lie far apart."""

from dataclasses import dataclass

import torch
from gymnasium import spaces
from torch import Tensor

from riskrl.checks import number, whole
from riskrl.envs.base import Outcomes
from riskrl.envs.finite import FiniteEnv

_STAKES = 8


@dataclass
class Betting(FiniteEnv):
    """Each round, stake 0 to 8 eighths of the wealth; win the stake or lose it."""

    tokens: float = 16.0
    rounds: int = 6
    win: float = 0.8

    idle = 0

    def __post_init__(self) -> None:
        number("env.tokens", self.tokens, "(0, 1e12]")
        number("env.win", self.win, "[0, 1]")
        self.horizon = self.rounds = whole("env.rounds", self.rounds, 1, 50)
        self.observation_space = spaces.Box(0.0, self.tokens * 2.0**self.rounds, (1,))
        self.action_space = spaces.Discrete(_STAKES + 1)

    def support(self, horizon: int, discount: float) -> tuple[float, float]:
        return -self.tokens * (2.0**horizon - 1), self.tokens

    def starts(self) -> tuple[Tensor, Tensor]:
        certain = torch.ones(1, dtype=torch.float64, device="cpu")
        return certain, self.tokens * certain.unsqueeze(-1)

    def outcomes(self, state: Tensor, action: Tensor) -> Outcomes:
        stake = state * action.unsqueeze(-1) / _STAKES
        cost = torch.cat([-stake, stake], 1)
        prob = torch.cat([torch.full_like(stake, p) for p in (self.win, 1 - self.win)], 1)
        return Outcomes(prob, (state - cost).unsqueeze(-1), cost)
