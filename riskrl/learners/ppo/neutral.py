"""The branch that minimises the mean: plain PPO, with a bonus for rarely seen observations."""

import torch
from torch import Tensor

from riskrl.data.batch import Batch
from riskrl.learners.base import NEUTRAL, Candidate
from riskrl.learners.batches import unbudgeted_inputs
from riskrl.learners.critic import lambda_sums
from riskrl.learners.ppo import tuning
from riskrl.learners.ppo.branch import Branch, Minibatch, Settings
from riskrl.learners.ppo.episodes import Episodes
from riskrl.learners.ppo.novelty import Novelty
from riskrl.learners.ppo.targets import td_errors
from riskrl.policies.actor import Actor, Plan, PolicyActor
from riskrl.policies.policy import Policy
from riskrl.problem import Problem


class NeutralBranch(Branch):
    def __init__(self, problem: Problem, policy: Policy, settings: Settings) -> None:
        super().__init__(NEUTRAL, problem, policy, settings, critics=1)
        self.policy.set_memory_gates(0, 0)  # the mean needs no memory of the costs
        self.novelty = Novelty(*policy.observed_features())

    def clipping(self) -> tuple[float, float]:
        return tuning.MEAN_MAX_NORM, tuning.MEAN_BETA2

    def actor(self, episodes: int) -> Actor:
        return PolicyActor(self.policy, Plan(greedy=False), self.problem.discount)

    def plan(self) -> Plan:
        return Plan()

    def candidate(self) -> Candidate:
        return Candidate(self.name, self.policy, [Plan(), Plan(greedy=False)])

    def _learn(self, batch: Batch, progress: float) -> dict[str, float]:
        policy, problem = self.policy, self.problem
        contexts = batch.cost.new_zeros(len(batch.final_obs), policy.context_size)
        steps = Episodes.of(batch, policy.head, contexts, problem.discount)
        inputs = unbudgeted_inputs(batch, policy, problem)
        if progress == 0:  # harmless only now, while the policy ignores its inputs
            policy.encoder.fit(inputs)
        rows = self._targets(steps, inputs, progress)
        # A tensor env's steps cost next to nothing, so fresh ones beat a second pass.
        for _ in range(self.settings.epochs or (1 if problem.env.branches else 3)):
            metrics = self._sweep(rows, torch.randperm(len(batch), device=problem.device), progress)
        if progress > 0:
            policy.encoder.fit(inputs, settled=progress >= tuning.MEAN_FIT_UNTIL)
        return metrics

    def _cost(self, steps: Episodes) -> Tensor:
        return steps.cost[:, 0]

    @torch.no_grad()
    def _targets(self, steps: Episodes, inputs: Tensor, progress: float) -> Minibatch:
        policy, critic, discount = self.policy, self.critics[0], self.problem.discount
        features, cost = policy.encoder(inputs), self._cost(steps)
        values = critic.values(features)
        trace = self._trace(min(tuning.TRACE, self._longest_trace()), progress)
        if (fading := 1 - progress / tuning.NOVELTY_UNTIL) > 0:
            noise = critic.error * (1 - trace**2) ** 0.5  # of one step, so the bonus has no units
            cost = cost - self.settings.novelty * fading * noise * self.novelty(features)
        errors = td_errors(cost, values, steps.last, discount)
        advantage = lambda_sums(errors, discount * trace * ~steps.last)
        target, ones = critic.follow(values + advantage, advantage), steps.weight
        advantage = self._standardised(advantage, ones)
        return Minibatch(
            features,
            steps.sample,
            steps.log_prob,
            advantage,
            ones,
            ones,
            target[:, None],
            0 * ones[:, None],
            0 * ones[:, None],
        )
