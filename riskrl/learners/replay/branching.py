"""A nested-risk critic for envs that can restart from a state."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from riskrl.data.replay import ReplayBuffer, Transitions
from riskrl.envs.base import Outcomes
from riskrl.evaluation.bounds.estimates import estimate
from riskrl.learners.critic import Critic
from riskrl.learners.optim import MakeStepper
from riskrl.learners.replay.improvement import MINIBATCHES, Improver
from riskrl.learners.replay.markov import MarkovCritic
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.influence import gradients
from riskrl.risk.moments import Mean


class Branching(MarkovCritic):
    """Applies the measure to many outcomes of each action. Rival actions share their draws."""

    method = "the critic's estimate, corrected along fresh worst-case paths"
    exploring = 1 / 40

    def __init__(self, problem: Problem, policy: Policy, stepper: MakeStepper) -> None:
        super().__init__(problem, policy)
        self.critic = Critic(policy.body, policy.encoder.size).to(problem.device)
        self.optimizer = stepper(self.critic.parameters())
        wanted = max(4 / self.tail_share, 8 * min(problem.env.noise_size + 1, 4))
        self.draws = min(1024, 1 << (round(wanted) - 1).bit_length())  # of one state and action

    def default_steps(self) -> int:
        return 25_000_000

    def round_steps(self, steps: int) -> float:
        return min(16_000, max(1000, steps / 1000))

    @torch.no_grad()
    def values(self, features: Tensor, actor: Improver | None = None) -> Tensor:
        return self.critic.values(features)

    def learn(
        self, buffer: ReplayBuffer, actor: Improver, progress: float, rate: float, size: float
    ) -> int:
        env, probe = self.problem.env, Transitions(*buffer.sample(1))
        width = env.branch(probe.state, probe.action.unsqueeze(0), self.draws).cost.numel()
        count = max(8, int(size) // (width * actor.tried))
        steps = Transitions(*buffer.sample(8 * count))
        features = self.features(steps.obs, steps.time)
        # The worst case visits states that episodes seldom do, so a quarter are the oddest drawn.
        oddness = features[:, : len(self._policy[0].encoder.numeric)].square().sum(1)
        picks = torch.arange(count, device=oddness.device)
        picks[::4] = oddness.topk(len(picks[::4])).indices
        features = features[picks]
        q_values = partial(self._q_values, steps.state[picks], steps.time[picks])
        value = actor.improve(features, q_values, progress, rate)
        with torch.no_grad():
            target = self.critic.follow(value, value - self.critic.values(features))
        for rows, aim in zip(features.chunk(MINIBATCHES), target.chunk(MINIBATCHES), strict=True):
            # Far states have large values, whose squared errors would drown all others.
            self.optimizer.step(smooth_l1_loss(self.critic(rows), aim, beta=0.02), rate / 3)
        return len(target) * width * actor.tried

    @torch.no_grad()
    def estimate(self, actor: Improver) -> dict[str, Any]:
        """Adds up the critic's Bellman errors along paths drawn as the measure weighs outcomes.

        That cancels the critic's error to first order. What is left tends to be too low.
        """
        problem, draws = self.problem, 4 * self.draws
        state, time = self.starts(max(32, min(1000, 2_000_000 // (draws * problem.horizon))))
        total = self.values(self._features_of(state, time))
        weight = torch.ones_like(total)
        for _ in range(problem.horizon):
            features = self._features_of(state, time)
            branches, costs = self._backup(state, time, actor.greedy(features)[None], draws)
            total += weight * (problem.risk(costs, branches.chance) - self.values(features))
            worst_case = gradients(problem.risk, costs, branches.chance)[0].clamp(min=0)
            picked = torch.arange(len(costs), device=costs.device), worst_case.multinomial(1)[:, 0]
            if branches.done is not None:
                weight = weight * ~branches.done[picked]
            weight, time = weight * problem.discount, time + 1
            state = branches.state[picked].where(weight.unsqueeze(-1) > 0, state)
        found = estimate(Mean(), total)
        return {"risk": found.value, "interval": list(found.interval()), "method": self.method}

    def _features_of(self, state: Tensor, time: Tensor) -> Tensor:
        return self.features(self.problem.env.observe(state), time)

    def _q_values(self, state: Tensor, time: Tensor, actions: Tensor) -> Tensor:
        branches, costs = self._backup(state, time, actions, self.draws)
        return self.problem.risk(costs, branches.chance).view(len(actions), -1)

    def _backup(
        self, state: Tensor, time: Tensor, actions: Tensor, draws: int
    ) -> tuple[Outcomes, Tensor]:
        """The outcomes of [m, n] actions, and their [m * n, K] cost + discount V(s')."""
        problem, branches = self.problem, self.problem.env.branch(state, actions, draws)
        if not branches.cost.sum().isfinite():
            raise ValueError(f"{problem.env} returned a NaN or infinite cost")
        time = (time + 1).repeat(len(actions)).unsqueeze(-1).expand_as(branches.cost)
        later = self.values(self._features_of(branches.state.flatten(0, 1), time.flatten()))
        not_done = (time < problem.horizon) | problem.endless
        if branches.done is not None:
            not_done = not_done & ~branches.done
        return branches, branches.cost + problem.discount * later.view_as(time).where(not_done, 0)
