"""The asset choice of Tamar, Chow, Ghavamzadeh and Mannor (2015)."""

from dataclasses import dataclass, replace

import torch
from gymnasium import spaces
from torch import Tensor
from torch.special import ndtri

from riskrl.data.spaces import Simplex
from riskrl.envs.base import Env, Transition


@dataclass
class ThreeAssets(Env):
    """One step: buy one of three assets, or split the wealth among them.

    The returns are N(1, 1), N(4, sd 6) and Pareto(1.5), whose mean is 3 and variance infinite.
    """

    split: bool = False

    horizon = 1
    noise_size = 3

    def __post_init__(self) -> None:
        self.differentiable = self.split
        self.observation_space = spaces.Box(0.0, 1.0, (1,))
        self.action_space = Simplex(3) if self.split else spaces.Discrete(3)

    def for_head(self, head: str) -> Env:
        return replace(self, split=True) if head == "dirichlet" else self

    def reset(self, noise: Tensor) -> Tensor:
        return noise.new_zeros(len(noise), 1)

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Transition:
        first, second, third = noise.unbind(-1)
        returns = torch.stack([1 + ndtri(first), 4 + 6 * ndtri(second), third ** (-1 / 1.5)], -1)
        gain = returns * action if self.split else returns.gather(-1, action.unsqueeze(-1))
        return state, -gain.sum(-1), None
