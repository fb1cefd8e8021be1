"""The mean's branch with a price on each limited signal: PPO-Lagrangian.

It has no memory, so it cannot be optimal. But it learns a skill within the limits, such as running
at a capped speed, far sooner than a cautious branch does.
"""

import torch
from torch import Tensor

from riskrl.data.batch import Batch
from riskrl.learners.base import Candidate
from riskrl.learners.ppo import tuning
from riskrl.learners.ppo.branch import Settings
from riskrl.learners.ppo.episodes import Episodes
from riskrl.learners.ppo.exploration import PartlyGreedy
from riskrl.learners.ppo.neutral import NeutralBranch
from riskrl.objectives.steering import SteeredMultiplier
from riskrl.policies.actor import Actor, Plan
from riskrl.policies.policy import Policy
from riskrl.problem import Problem


class PenalisedBranch(NeutralBranch):
    units: Tensor  # the largest root mean square so far of each signal, over steps that have any

    def __init__(self, problem: Problem, policy: Policy, settings: Settings) -> None:
        super().__init__(problem, policy, settings)
        self.name = "with a price on the limited costs"
        self.multiplier = SteeredMultiplier(problem, tuning.PRICE_GAINS, tuning.PRICE_MARGIN)
        self.register_buffer("units", torch.zeros(len(problem.signals), dtype=torch.float64))

    def actor(self, episodes: int) -> Actor:
        contexts = self.units.new_zeros(episodes, self.policy.context_size)
        self._actor = PartlyGreedy(self.policy, contexts, self.problem.discount)
        return self._actor

    def candidate(self) -> Candidate:
        return Candidate(self.name, self.policy, [Plan([[0.0] * self.policy.context_size])])

    def steer(self, batch: Batch, progress: float) -> Candidate | None:
        """Returns the policy whenever it surely keeps the limits."""
        totals, multiplier = batch.totals(self.problem.discount), self.multiplier
        multiplier.fit(totals)
        squares = batch.cost.square().sum(0) / batch.cost.count_nonzero(0).clamp(min=1)
        self.units.copy_(self.units.maximum(squares.sqrt()))
        sure = multiplier.steer(totals[:, self._actor.exploring :], progress)
        # Without a floor, a price would wind down while its signal is still out of reach.
        multiplier.integral.clamp_(min=tuning.LEAST_PRICE_LEVEL)
        return self.candidate() if sure else None

    def prices(self) -> Tensor:
        """Of a unit of each constraint's signal. At level 0, a step of it cancels a step's gain."""
        ratios = self.units[0] / self.units[1:]
        return self.multiplier.levels.exp() * ratios.where(self.units[1:] > 0, 0)

    def _learn(self, batch: Batch, progress: float) -> dict[str, float]:
        metrics = super()._learn(batch.first(self._actor.exploring), progress)
        return metrics | self.multiplier.metrics(self.prices())

    def _cost(self, steps: Episodes) -> Tensor:
        return steps.cost[:, 0] + steps.cost[:, 1:] @ self.prices()
