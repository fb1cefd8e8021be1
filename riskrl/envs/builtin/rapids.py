"""A chain whose fast way is the risky one."""

from dataclasses import dataclass

import numpy as np

from riskrl.checks import whole
from riskrl.envs.builtin.tabular import ArrayEnv

_HOME, _WRECK = 3, 4


@dataclass
class Rapids(ArrayEnv):
    """Drift back, wade on, or shoot the rapids and risk a wreck that costs to the end."""

    horizon: int = 8

    def __post_init__(self) -> None:
        self.horizon = whole("env.horizon", self.horizon)
        transitions, costs = np.zeros((5, 3, 5)), np.tile([0.5, 0.6, 0.6], (5, 1))
        for state in range(_HOME):
            transitions[state, 0, max(state - 1, 0)] = 1
            transitions[state, 1, [state, state + 1]] = 0.4, 0.6
            transitions[state, 2, [state + 1, _WRECK]] = 0.95, 0.05
        transitions[_HOME, :, _HOME] = transitions[_WRECK, :, _WRECK] = 1
        costs[_HOME], costs[_WRECK] = 0, 1
        self.set_arrays(transitions, costs, start=0)
