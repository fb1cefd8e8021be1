"""Risk-aware Q-learning (Huang and Haskell, 2017)."""

import math

import numpy as np
import torch

from riskrl.envs.counts import Steps
from riskrl.envs.fitted import FittedModel
from riskrl.envs.table import END
from riskrl.learners.regret import RegretLearner
from riskrl.learners.tabular.world import World
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.base import Risk

_REFRESH = 100  # steps of a replica between two refreshes of the values


class QLearning(RegretLearner):
    """Learns discounted nested risk from random actions, without a model.

    The risk of one sample is that sample, so each pair also learns its measure's threshold.
    """

    objectives = ("nested",)
    needs = ("discrete actions", "discrete states", "a discount and no end")
    measures = "monotone, in shortfall form"

    @classmethod
    def takes(cls, risk: Risk) -> bool:
        return risk.monotone and risk.shortfall() is not None

    def __init__(self, problem: Problem, policy: Policy, *, replicas: int = 1) -> None:
        super().__init__(problem, policy, replicas)
        self.world = World(problem, (1, self.replicas))
        self.has_regret = self.world.truth is not None
        for name in ("values", "thresholds", "visits"):
            self.arrays[name] = np.zeros((self.replicas, self.world.states, self.world.actions))

    def default_steps(self) -> int:
        return 1_000_000

    def play(self, count: int, steps: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        world, replicas = self.world, self.replicas
        episodes = -(count // -self.problem.horizon)
        totals, taken = [], 0
        while taken < count * replicas:
            batch, played = world.play(
                lambda time, *_: rng.integers(world.actions, size=len(time)), episodes * replicas
            )
            replica = batch.episode.cpu().numpy() % replicas
            world.counts.add(played, (0 * replica, replica))
            world.update_ranges()
            order = rng.permutation(len(batch))
            for rows in np.array_split(order, -(len(order) // -(_REFRESH * replicas))):
                self._learn(replica[rows], played.rows(rows))
            totals.append(batch.totals(world.discount)[0].cpu().numpy())
            taken += len(batch)
            episodes = math.ceil(episodes * (count * replicas - taken) / len(batch))

        if world.truth:  # it only explores, so regret is that of acting greedily as often
            greedy = self.arrays["values"].argmin(-1)[:, None].repeat(self.problem.horizon, 1)
            self.arrays["regret"] += world.truth.regret(greedy) * sum(map(len, totals)) / replicas
        return np.concatenate(totals), taken // replicas

    def fitted_model(self) -> FittedModel:
        return self.world.fitted_model()

    def recommended(self) -> tuple[torch.Tensor, np.ndarray]:
        known = np.where(self.arrays["visits"][:1] > 0, self.arrays["values"][:1], np.inf)
        return self.world.index.rows, known.argmin(-1)

    def _learn(self, rows: np.ndarray, steps: Steps) -> None:
        """`rows` are the steps' replicas."""
        world, form = self.world, self.problem.risk.shortfall()
        assert form is not None
        state, action, after, cost = steps
        values, thresholds, visits = (self.arrays[k] for k in ("values", "thresholds", "visits"))
        limits = world.floor[0], world.ceiling[0]
        later = values.min(-1).clip(*limits)[rows, after] * (after != END)
        pair = np.ravel_multi_index((rows, state, action), values.shape)
        excess = torch.from_numpy(cost + world.discount * later - thresholds.take(pair))

        def sums(weights: np.ndarray) -> np.ndarray:
            return np.bincount(pair, weights, values.size).reshape(values.shape)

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
