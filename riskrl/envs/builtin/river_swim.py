"""RiverSwim, a test of exploration."""

from dataclasses import dataclass

import numpy as np

from riskrl.checks import whole
from riskrl.envs.builtin.tabular import ArrayEnv

_LEFT, _RIGHT = 0, 1


@dataclass
class RiverSwim(ArrayEnv):
    """Rest downstream for a sure pittance, or swim against the current for a large prize."""

    states: int = 6
    horizon: int = 20

    idle = _LEFT

    def __post_init__(self) -> None:
        self.horizon = whole("env.horizon", self.horizon)
        count = self.states = whole("env.states", self.states, 2, 1000)
        transitions, costs = np.zeros((count, 2, count)), np.zeros((count, 2))
        for state in range(count):
            transitions[state, _LEFT, max(state - 1, 0)] = 1
        for state in range(1, count - 1):
            transitions[state, _RIGHT, state - 1 : state + 2] = 0.05, 0.6, 0.35
        transitions[0, _RIGHT, :2] = transitions[-1, _RIGHT, -2:] = 0.4, 0.6
        costs[0, _LEFT], costs[-1, _RIGHT] = -0.005, -1
        self.set_arrays(transitions, costs, start=0)
