"""Risk-aware Q-learning (Huang and Haskell, 2017)."""

import numpy as np
import torch

from riskrl.envs.table import END
from riskrl.learners.regret import RegretLearner
from riskrl.learners.tabular.world import World
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.base import Risk

_WALKERS = 100  # each takes one step between two refreshes of the values


class QLearning(RegretLearner):
    """Learns discounted nested risk from random actions, without a model.

    The risk of one sample is that sample, so each pair also learns its measure's threshold.
    """

    objectives = ("nested",)
    needs = ("discrete actions", "a finite env", "a discount and no end")
    measures = "monotone, in shortfall form"

    @classmethod
    def takes(cls, risk: Risk) -> bool:
        return risk.monotone and risk.shortfall() is not None

    def __init__(self, problem: Problem, policy: Policy, *, replicas: int = 1) -> None:
        super().__init__(problem, policy, replicas)
        self.world = World(problem, self.replicas)
        for name in ("values", "thresholds", "visits"):
            self.arrays[name] = np.zeros((self.replicas, self.world.states, self.world.actions))

    def default_steps(self) -> int:
        return 1_000_000

    def play(self, count: int, steps: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        world, shape = self.world, (self.replicas, _WALKERS)
        state, totals = world.first(shape, rng), np.zeros(shape)
        going, length = np.ones(shape, bool), max(world.horizon, count // _WALKERS)
        for time in range(length):
            action = rng.integers(world.actions, size=shape)
            outcome = state, action, world.draw(state, action, rng)
            cost, after = world.cost[outcome], world.successor[outcome]
            self._learn(state, action, cost, after)
            totals += going * world.discount**time * cost
            going &= after != END
            state = np.where(after == END, world.first(shape, rng), after)

        # The walkers only explore, so regret is that of acting greedily for as many steps.
        greedy = self.arrays["values"].argmin(-1)[:, None].repeat(world.horizon, 1)
        self.arrays["regret"] += world.regret(greedy) * _WALKERS * length / world.horizon
        return totals, _WALKERS * length

    def recommended(self) -> tuple[torch.Tensor, np.ndarray]:
        known = np.where(self.arrays["visits"][:1] > 0, self.arrays["values"][:1], np.inf)
        return self.world.observations, known.argmin(-1)

    def _learn(
        self, state: np.ndarray, action: np.ndarray, cost: np.ndarray, after: np.ndarray
    ) -> None:
        world, form = self.world, self.problem.risk.shortfall()
        assert form is not None
        values, thresholds, visits = (self.arrays[k] for k in ("values", "thresholds", "visits"))
        rows, limits = np.arange(self.replicas)[:, None], (world.floor[0], world.ceiling[0])
        later = values.min(-1).clip(*limits)[rows, after] * (after != END)
        pair = np.ravel_multi_index((rows, state, action), values.shape)
        excess = torch.from_numpy(cost + world.discount * later - thresholds.take(pair))

        def sums(weights: np.ndarray) -> np.ndarray:
            return np.bincount(pair.ravel(), weights.ravel(), values.size).reshape(values.shape)

        new = sums(np.ones(pair.shape))
        visits += new
        count, seen = np.maximum(new, 1), np.maximum(visits, 1)
        span = world.most - world.least
        # An exponential loss is huge until its threshold has settled, so targets stay in range.
        target = (thresholds + sums(form.loss(excess).numpy()) / count).clip(*limits)
        values += np.minimum(new * seen**-0.8, 1) * (target - values)
        slope = (sums(form.slope(excess).numpy()) / count - 1).clip(max=100)
        thresholds += span * np.minimum(new * seen**-0.75, 1) * slope
        thresholds.clip(*limits, out=thresholds)
