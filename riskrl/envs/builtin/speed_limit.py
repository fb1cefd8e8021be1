"""A cliff in the risk: the best mean lies beyond it, and the least risk just before it."""

from dataclasses import dataclass

from gymnasium import spaces
from torch import Tensor

from riskrl.checks import number, whole
from riskrl.envs.base import Env, Transition


@dataclass
class SpeedLimit(Env):
    """The speed moves as v <- 0.8 v + 0.4 a, and is paid. Above 1, it risks a `fine`."""

    horizon: int = 200
    chance: float = 0.005
    fine: float = 100.0

    idle = (0.0,)

    def __post_init__(self) -> None:
        self.horizon = whole("env.horizon", self.horizon)
        number("env.chance", self.chance, "[0, 1]")
        number("env.fine", self.fine, "[0, inf)")
        self.observation_space, self.action_space = spaces.Box(-2, 2, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, noise: Tensor) -> Tensor:
        return noise.new_zeros(len(noise), 1)

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Transition:
        speed = (0.8 * state + 0.4 * action.clamp(-1, 1)).clamp(-2, 2)
        fined = (speed > 1) & (noise < self.chance)
        return speed, (self.fine * fined - speed)[:, 0], None
