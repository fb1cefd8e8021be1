"""Trading a mean-reverting price, after Coache and Jaimungal (2023)."""

import math
from dataclasses import dataclass

import torch
from gymnasium import spaces
from torch import Tensor
from torch.special import ndtri

from riskrl.checks import number, whole
from riskrl.envs.base import Env, Transition

LARGEST_TRADE, LARGEST_STOCK = 2.0, 5.0
_DAY = 1 / 6


@dataclass
class StatArb(Env):
    """Trade a price that reverts to 1, and pay for any inventory left at the end.

    The agent sees the price and its inventory. Costs are marked to market at every step.
    """

    horizon: int = 5
    reversion: float = 2.0
    volatility: float = 0.2
    impact: float = 0.005
    penalty: float = 0.5

    idle = (0.0,)

    def __post_init__(self) -> None:
        self.horizon = whole("env.horizon", self.horizon, 1, 100)
        for name in ("reversion", "volatility"):
            number(f"env.{name}", getattr(self, name), "(0, inf)")
        for name in ("impact", "penalty"):
            number(f"env.{name}", getattr(self, name), "[0, inf)")
        self.observation_space = spaces.Box(-math.inf, math.inf, (2,))
        self.action_space = spaces.Box(-LARGEST_TRADE, LARGEST_TRADE, (1,))
        self.spread = self.volatility / math.sqrt(2 * self.reversion)  # of the price, at any time

    def move(self, price: Tensor, normal: Tensor) -> Tensor:
        kept = math.exp(-self.reversion * _DAY)
        return 1 + (price - 1) * kept + self.spread * math.sqrt(1 - kept**2) * normal

    def trade(self, stock: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
        """The inventory after an order, which is trimmed to the limits, and its cost."""
        order = order.clamp(-LARGEST_TRADE, LARGEST_TRADE)
        held = (stock + order).clamp(-LARGEST_STOCK, LARGEST_STOCK)
        return held, self.impact * (held - stock).square()

    def reset(self, noise: Tensor) -> Tensor:
        return torch.cat([1 + self.spread * ndtri(noise), 0 * noise, 0 * noise], 1)

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Transition:
        price, stock, time = state.unbind(1)
        held, cost = self.trade(stock, action[:, 0])
        after, time = self.move(price, ndtri(noise[:, 0])), time + 1
        cost = cost - held * (after - price) + (time == self.horizon) * self.penalty * held.square()
        return torch.stack([after, held, time], 1), cost, None

    def observe(self, state: Tensor) -> Tensor:
        return state[:, :2]
