"""Bandits: one choice among arms whose cost distributions are known to the env."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from riskrl.envs.base import Env, Transition

_BINS = 2**17  # a continuous arm is tabulated in this many


def _edges() -> np.ndarray:
    """Of bins on [0, 1] that narrow towards both ends."""
    return (1 - np.cos(np.linspace(0, np.pi, _BINS + 1))) / 2


class ArmsEnv(Env):
    """A subclass sets `action_space`, and writes `quantile` and `distribution`."""

    observation_space = spaces.Discrete(1)
    action_space: spaces.Discrete
    horizon = 1

    @abstractmethod
    def quantile(self, arm: np.ndarray, level: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def distribution(self, arm: int) -> tuple[np.ndarray, np.ndarray]:
        """Ascending costs, and their chances."""

    def risks(self, risk: Any) -> Tensor:
        return torch.stack([risk(*self.distribution(arm)) for arm in range(self.action_space.n)])

    def reset(self, noise: Tensor) -> Tensor:
        return torch.zeros_like(noise)

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Transition:
        costs = self.quantile(action.cpu().numpy(), noise[:, 0].double().cpu().numpy())
        return state, torch.from_numpy(costs).to(state.device), None


@dataclass
class BetaArms(ArmsEnv):
    """Beta costs. Of the usual five, the fourth has the best mean, and the first is safest."""

    shapes: Any = ((20, 30), (10, 12), (3, 6), (1, 2.5), (2, 2))

    cost_range = (0.0, 1.0)

    def __post_init__(self) -> None:
        self._shapes = np.array(self.shapes, float)
        if self._shapes.shape[1:] != (2,) or len(self._shapes) < 2 or not (self._shapes > 0).all():
            raise ValueError("env.shapes must be two or more positive pairs, such as [[2,5],[1,3]]")
        self.action_space = spaces.Discrete(len(self._shapes))

    def quantile(self, arm: np.ndarray, level: np.ndarray) -> np.ndarray:
        from scipy import special  # it loads slowly, and few envs need it

        return special.betaincinv(*self._shapes[arm].T, level)

    def distribution(self, arm: int) -> tuple[np.ndarray, np.ndarray]:
        from scipy import special

        edges = _edges()
        probs = np.diff(special.betainc(*self._shapes[arm], edges)).clip(0)
        return (edges[1:] + edges[:-1]) / 2, probs


@dataclass(eq=False)
class Arms(ArmsEnv):
    """Your own arms: each a list of equally likely costs or, from Python, a SciPy distribution."""

    costs: Any

    def __post_init__(self) -> None:
        try:
            self._arms: list[Any] = [
                x if hasattr(x, "ppf") else np.sort(np.array(x, float)) for x in self.costs
            ]
            ends = np.array([x.support() if hasattr(x, "ppf") else x[[0, -1]] for x in self._arms])
        except (TypeError, ValueError, IndexError):
            ends = np.empty(0)
        if len(ends) < 2 or ends.ndim != 2 or np.isnan(ends).any():
            raise ValueError("env.costs must be two or more lists of costs, such as [[0,1],[0.4]]")
        self.cost_range = float(ends.min()), float(ends.max())
        self.action_space = spaces.Discrete(len(self._arms))

    def quantile(self, arm: np.ndarray, level: np.ndarray) -> np.ndarray:
        costs = np.empty_like(level)
        for number in np.unique(arm):
            given, levels = self._arms[number], level[arm == number]
            drawn = (
                given.ppf(levels)
                if hasattr(given, "ppf")
                else given[(levels * len(given)).astype(int)]
            )
            costs[arm == number] = drawn
        return costs

    def distribution(self, arm: int) -> tuple[np.ndarray, np.ndarray]:
        if not hasattr(given := self._arms[arm], "ppf"):
            return given, np.full(len(given), 1 / len(given))
        edges = _edges()
        return given.ppf((edges[1:] + edges[:-1]) / 2), np.diff(edges)
