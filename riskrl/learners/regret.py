"""What bandit and tabular learners share: replicas side by side, in NumPy, and their regret."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch

from riskrl.checks import whole
from riskrl.collectors.source import EnvSource
from riskrl.data.batch import Totals
from riskrl.learners.base import SimulatorLearner, Update
from riskrl.policies.actor import Plan
from riskrl.policies.agent import Agent
from riskrl.policies.lookup import Lookup
from riskrl.policies.policy import Policy
from riskrl.problem import Problem

_UPDATES = 100


class RegretLearner(SimulatorLearner):
    """`steps` counts one replica's. The first replica's policy is the one reported."""

    has_regret = True  # it needs the env's true dynamics

    def __init__(self, problem: Problem, policy: Policy, replicas: int) -> None:
        super().__init__(problem, policy)
        self.replicas = whole("learner.replicas", replicas, 1, 10_000)
        self.arrays = {"regret": np.zeros(self.replicas)}  # all that a resume needs

    @abstractmethod
    def play(self, count: int, steps: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """Learn for about `count` steps of `steps`. Returns the episodes' costs and the steps."""

    @abstractmethod
    def recommended(self) -> tuple[torch.Tensor, np.ndarray]:
        """The states' observations, and the [times, states] best actions by the data so far."""

    def simulate(self, source: EnvSource, progress: float) -> Update:
        rng = np.random.default_rng(np.random.randint(2**32, size=4))
        count = min(-(self.steps // -_UPDATES), self.steps_left(progress))
        costs, taken = self.play(count, self.steps, rng)
        regret = self.arrays["regret"]
        metrics = {"mean": regret.mean(), "least": regret.min(), "most": regret.max()}
        metrics["deviation"] = self._deviation()
        played = Totals(torch.from_numpy(costs).reshape(1, -1), taken * self.replicas, 0)
        known = {f"regret/{key}": float(x) for key, x in metrics.items() if self.has_regret}
        return Update(played, taken, known)

    def agent(self) -> Agent:
        states, actions = self.recommended()
        with torch.device("cpu"):
            policy = Lookup(self.policy, states, torch.from_numpy(actions))
        return Agent(policy.to(self.problem.device), Plan(), self.problem.discount)

    def findings(self) -> dict[str, Any]:
        if not self.has_regret:
            return {}
        regret = {"regret": float(self.arrays["regret"].mean()), "replicas": self.replicas}
        return regret | {"regret_deviation": self._deviation()}

    def _deviation(self) -> float:
        return float(self.arrays["regret"].std(ddof=self.replicas > 1))

    def get_extra_state(self) -> Any:
        return {name: torch.from_numpy(array) for name, array in self.arrays.items()}

    def set_extra_state(self, state: Any) -> None:
        for name, tensor in state.items():
            self.arrays[name][...] = tensor.numpy()


def least_at_random(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The place of the least value on the last axis, with ties broken at random."""
    tied = values <= values.min(-1, keepdims=True) + 1e-12 * np.abs(values).max()
    return (tied * (1 + rng.random(values.shape))).argmax(-1)
