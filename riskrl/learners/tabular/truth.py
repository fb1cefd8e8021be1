"""Exact regret, where an env has a table."""

import numpy as np
import torch

from riskrl.envs.table import Table
from riskrl.problem import Problem
from riskrl.risk.base import Risk


@torch.inference_mode()
def apply(risk: Risk, costs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For weights that sum to 1."""
    pair = torch.broadcast_tensors(torch.from_numpy(costs), torch.from_numpy(weights))
    return risk.evaluate(*pair).numpy()


class Truth:
    def __init__(self, problem: Problem, table: Table) -> None:
        self.risk, self.discount, self.horizon = problem.risk, problem.discount, problem.horizon
        self.start, self.prob = table.start.numpy(), table.prob.numpy()
        self.successor, self.cost = table.successor.numpy(), table.cost.numpy()
        values = np.zeros(len(self.start) + 1)  # END reads the last
        for _ in range(self.horizon):
            outcomes = self.cost + self.discount * values[self.successor]
            values[:-1] = apply(self.risk, outcomes, self.prob).min(-1)
        self.optimum = values[:-1] @ self.start

    def regret(self, policies: np.ndarray) -> np.ndarray:
        """[n, H, S] actions -> how far each one's exact value lies above the optimum."""
        values, states = np.zeros((len(policies), len(self.start) + 1)), np.arange(len(self.start))
        rows = np.arange(len(policies))[:, None, None]
        for actions in policies.swapaxes(0, 1)[::-1]:
            later = values[rows, self.successor[states, actions]]
            outcomes = self.cost[states, actions] + self.discount * later
            values[:, :-1] = apply(self.risk, outcomes, self.prob[states, actions])
        return values[:, :-1] @ self.start - self.optimum
