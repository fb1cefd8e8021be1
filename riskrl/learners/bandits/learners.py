"""The bandit rules as learners."""

import math

import numpy as np
import torch

from riskrl.envs.builtin.arms import ArmsEnv
from riskrl.learners.bandits.rules import Rule, fits
from riskrl.learners.bandits.tally import Tally
from riskrl.learners.regret import RegretLearner
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.base import Risk


class ConfidenceBand(RegretLearner):
    """Pulls the arm with the least risk anywhere in its confidence band (Liang and Luo, 2023)."""

    rule = "confidence_band"
    objectives, needs = ("static", "nested"), ("arms",)
    measures = "monotone, or of the mean and the variance"

    @classmethod
    def takes(cls, risk: Risk) -> bool:
        return fits(cls.rule, risk)

    def __init__(
        self, problem: Problem, policy: Policy, *, scale: float = 1.0, replicas: int = 1
    ) -> None:
        super().__init__(problem, policy, replicas)
        arms = problem.env.source
        assert isinstance(arms, ArmsEnv)
        self.arms, support = arms, arms.support(1, 1.0) or (-math.inf, math.inf)
        self.chooser = Rule(self.rule, problem.risk, support, scale)
        risks = arms.risks(problem.risk).numpy()
        self.gaps, self.tally = risks - risks.min(), Tally.empty(self.replicas, len(risks))
        self.arrays |= vars(self.tally)

    def default_steps(self) -> int:
        return 10_000

    def play(self, count: int, steps: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        costs = np.empty((count, self.replicas))
        for paid in costs:
            arm = self.chooser.choose(self.tally, steps, rng)
            paid[:] = self.arms.quantile(arm, rng.random(self.replicas))
            if not math.isfinite(paid.sum()):
                raise ValueError(f"{self.arms} returned a NaN or infinite cost")
            self.tally.add(arm, paid)
            self.arrays["regret"] += self.gaps[arm]
        return costs, count

    def recommended(self) -> tuple[torch.Tensor, np.ndarray]:
        """The arm of least risk, among those pulled often enough not to be merely lucky."""
        costs, counts = self.tally.costs[0], self.tally.counts[0]
        known = np.flatnonzero(counts.sum(-1) > 0.2 * counts.sum(-1).max())
        best = known[int(self.problem.risk(costs[known], counts[known]).argmin())]
        return torch.zeros(1, 1, device="cpu"), np.full((1, 1), best)


class LocalUCB(ConfidenceBand):
    """Pulls the arm with the least risk less a bonus from a local Lipschitz constant."""

    rule, measures = "llc_ucb", "Lipschitz"


class GlobalUCB(ConfidenceBand):
    """Pulls the arm with the least risk less a bonus from the global Lipschitz constant."""

    rule, measures = "glc_ucb", "Lipschitz"


class Thompson(ConfidenceBand):
    """Pulls the best arm under random weights on its costs (Baudry et al., 2021). For arms."""

    rule, measures = "thompson", "any"

    def __init__(self, problem: Problem, policy: Policy, *, replicas: int = 1) -> None:
        super().__init__(problem, policy, replicas=replicas)
