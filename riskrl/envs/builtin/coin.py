"""A fair coin against a slightly dearer, almost sure cost."""

from dataclasses import dataclass

import numpy as np

from riskrl.checks import whole
from riskrl.envs.builtin.tabular import ArrayEnv


@dataclass
class Coin(ArrayEnv):
    """Four actions toss a coin between costs of 0 and 1; the fifth almost surely costs 0.6."""

    horizon: int = 6

    def __post_init__(self) -> None:
        self.horizon = whole("env.horizon", self.horizon)
        transitions = np.tile(4 * [[0, 0.5, 0.5]] + [[0.999, 0, 0.001]], (3, 1, 1))
        self.set_arrays(transitions, np.tile([[0.6], [0], [1]], 5), start=0)
