"""The policy gradient of a static risk (Tamar, Chow, Ghavamzadeh and Mannor, 2015)."""

import torch
from torch import Tensor

from riskrl.agent import Agent, Plan
from riskrl.checks import number, whole
from riskrl.learners.adam import Adam
from riskrl.learners.base import Learner, Outcome, Update
from riskrl.learners.batches import BatchSize
from riskrl.learners.metrics import policy_metrics
from riskrl.learners.selection import Trials
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.influence import effective_count, influence
from riskrl.rollout import collect

_IN_TAIL = 8  # with fewer outcomes in the tail, the gradient is noticeably biased


class Reinforce(Learner):
    """Weights each episode's log-probability by its influence on the risk. The baseline.

    `rate` is Adam's first step size, and the run is spread over about `updates` batches.
    """

    batched = True
    tail_share: Tensor

    def __init__(
        self, problem: Problem, policy: Policy, *, rate: float = 0.003, updates: int = 200
    ) -> None:
        super().__init__(problem, policy)
        self.rate = number("learner.rate", rate, "(0, inf)")
        self.updates = whole("learner.updates", updates)
        self.size = BatchSize(problem, policy.encoder.size)
        self.adam = Adam(policy.parameters())
        self.register_buffer("tail_share", torch.tensor(1.0))

    def default_steps(self) -> int:
        return 2_000_000 * min(self.size.scale, 32) if self.problem.env.branches else 1_000_000

    def step(self, done: int, steps: int) -> Update:
        policy, problem = self.policy, self.problem
        count = self.size.batch(
            steps / self.updates, _IN_TAIL / self.tail_share.item(), steps - done
        )
        episodes, batch = collect(problem, policy, Plan().draw(count, problem.device))
        if done == 0:  # harmless only now, while the policy ignores its inputs
            policy.encoder.fit(batch.inputs)

        risk = problem.risk.smoothed(count)
        blame = influence(risk, episodes.totals)
        blame = blame / blame.square().mean().sqrt().clamp(min=1e-300)
        log_density, entropy = policy.head.score(policy(batch.inputs), batch.sample)
        loss = (blame[batch.episode] * log_density).sum() / count
        norm = self.adam.descend(loss, self.rate * (1 - done / steps))

        if done > 0:
            policy.encoder.fit(batch.inputs)
        self.size.observe(episodes)
        self.tail_share.fill_(effective_count(risk, episodes.totals) / count)
        return Update(episodes, episodes.env_steps, policy_metrics(policy, batch, entropy, norm))

    def finish(self, steps: int) -> Outcome:
        trials = Trials(self.problem)
        plan = trials.greedy_or_random(self.policy, Plan(), self.size.episodes(steps / 20))
        return Outcome(Agent(self.policy, plan, self.problem.discount), trials.env_steps)
