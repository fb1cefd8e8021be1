"""Stocking a shop whose demand is mostly small and sometimes huge."""

from dataclasses import dataclass

import torch
from gymnasium import spaces
from torch import Tensor

from riskrl.checks import number, whole
from riskrl.envs.base import Outcomes
from riskrl.envs.finite import FiniteEnv

_DEMAND = [[0, 2, 3, 4, 5, 30], [0.1, 0.5, 0.1, 0.1, 0.1, 0.1]]


@dataclass
class Inventory(FiniteEnv):
    """Order stock before the day's demand is known, for ever, at discount 0.8.

    An order is trimmed to the room left, and demand that finds no stock is lost.
    """

    capacity: int = 100
    largest_order: int = 50
    price: float = 16.0
    unit_cost: float = 5.0
    delivery: float = 2.0
    holding: float = 0.3
    max_steps: int = 1000  # so that a plain Gymnasium loop ends

    discount = 0.8
    idle = 0

    def __post_init__(self) -> None:
        for name in ("price", "unit_cost", "delivery", "holding"):
            number(f"env.{name}", getattr(self, name))
        self.max_steps = whole("env.max_steps", self.max_steps)
        self.observation_space = spaces.Box(0, whole("env.capacity", self.capacity), (1,))
        self.action_space = spaces.Discrete(whole("env.largest_order", self.largest_order) + 1)
        self._demand = torch.tensor(_DEMAND, dtype=torch.float64)
        terms = [self.unit_cost * self.largest_order, self.delivery, self.holding * self.capacity]
        terms.append(-self.price * float(self._demand[0].max()))
        self.cost_range = sum(min(x, 0) for x in terms), sum(max(x, 0) for x in terms)

    def starts(self) -> tuple[Tensor, Tensor]:
        return self._demand.new_ones(1), self._demand.new_zeros(1, 1)

    def outcomes(self, state: Tensor, action: Tensor) -> Outcomes:
        demand, prob = self._demand = self._demand.to(state.device)
        stock = (state + action.unsqueeze(-1)).clamp(max=self.capacity)
        order, sold = stock - state, stock.minimum(demand)
        left = stock - sold
        bought = self.unit_cost * order + self.delivery * order.sign()
        cost = bought + self.holding * left - self.price * sold
        return Outcomes(prob.expand_as(cost), left.unsqueeze(-1), cost)
