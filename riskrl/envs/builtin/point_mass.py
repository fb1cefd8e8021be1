"""Navigation around a hazard, after Ma, Jayaraman and Bastani (2021)."""

from dataclasses import dataclass

import torch
from gymnasium import spaces
from torch import Tensor

from riskrl.checks import number
from riskrl.envs.base import Env, Transition

_RADIUS, _GOAL, _NEAR, _STRIDE = 0.3, 0.1, 0.05, 0.1
_START_GRID = 400  # cells along each axis


@dataclass
class PointMass(Env):
    """Reach (0.1, 0.1) in the unit square. A step costs 0.1 plus the distance left.

    Inside the disc at the centre, it also costs `penalty` with the given `chance`.
    """

    chance: float = 0.1
    penalty: float = 50.0

    horizon = 100
    idle = (0.0, 0.0)

    def __post_init__(self) -> None:
        number("env.chance", self.chance, "[0, 1]")
        number("env.penalty", self.penalty, "[0, inf)")
        self.observation_space, self.action_space = spaces.Box(0, 1, (2,)), spaces.Box(-1, 1, (2,))
        axis = 0.1 + 0.8 * (torch.arange(_START_GRID) + 0.5) / _START_GRID
        points = torch.cartesian_prod(axis, axis)
        self._starts = points[~_in_disc(points)]

    def reset(self, noise: Tensor) -> Tensor:
        starts = self._starts = self._starts.to(noise.device)
        return starts[(noise[:, 0] * len(starts)).long().clamp(max=len(starts) - 1)]

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Transition:
        distance = (state - _GOAL).norm(dim=1)
        hit = _in_disc(state) & (noise[:, 0] < self.chance)
        moved = (state + _STRIDE * action.clamp(-1, 1)).clamp(0, 1)
        return moved, 0.1 + distance + self.penalty * hit, distance < _NEAR


def _in_disc(points: Tensor) -> Tensor:
    return (points - 0.5).norm(dim=1) < _RADIUS
