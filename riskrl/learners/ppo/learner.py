"""Proximal policy optimisation on states augmented with a budget."""

from typing import NamedTuple

import torch
from torch import Tensor

from riskrl.agent import Agent, Plan
from riskrl.checks import number, whole
from riskrl.learners.adam import Adam
from riskrl.learners.base import Learner, Outcome, Update
from riskrl.learners.batches import BatchSize
from riskrl.learners.budget.goal import Goal
from riskrl.learners.budget.settle import settle
from riskrl.learners.critic import Critic, advantages
from riskrl.learners.metrics import policy_metrics
from riskrl.learners.ppo.novelty import Novelty
from riskrl.learners.ppo.snapshots import Snapshots
from riskrl.policies.policy import Policy, pinned
from riskrl.problem import Problem
from riskrl.rollout import Steps, collect, play

_SETTLED = 0.25  # the share of a run after which the inputs' scales are frozen
_CURIOUS = 0.4  # the share of a run over which the novelty bonus fades
_MOST_TO_SETTLE = 10_000_000  # episodes


class Lesson(NamedTuple):
    features: Tensor
    sample: Tensor
    log_density: Tensor
    advantage: Tensor
    target: Tensor
    weight: Tensor


class PPO(Learner):
    """Clipped policy steps with a critic, over a range of budgets. The default for static risk.

    docs/commands.md describes the settings. Those left at None follow from the env and the data.
    """

    constrained, batched = True, True

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        *,
        rate: float = 0.005,
        batch: int | None = None,
        epochs: int | None = None,
        minibatches: int | None = None,
        clip: float = 0.2,
        trace: float | None = None,
        entropy: float = 0.15,
        novelty: float = 0.3,
    ) -> None:
        super().__init__(problem, policy)
        self.rate = number("learner.rate", rate, "(0, inf)")
        self.batch = None if batch is None else whole("learner.batch", batch)
        usual_epochs = 1 if problem.env.branches else 3  # a tensor env's steps cost next to nothing
        self.epochs = whole("learner.epochs", usual_epochs if epochs is None else epochs)
        self.minibatches = (
            None if minibatches is None else whole("learner.minibatches", minibatches)
        )
        self.clip = number("learner.clip", clip, "(0, inf)")
        self.trace = None if trace is None else number("learner.trace", trace, "[0, 1]")
        self.entropy = number("learner.entropy", entropy, "[0, inf)")
        # Under a constraint, the policy must keep to the limit even where it explores.
        boldness = 0.3 if problem.constraint else 1.0
        self.curiosity = boldness * number("learner.novelty", novelty, "[0, inf)")

        self.goal = Goal(problem)
        self.size = BatchSize(problem, policy.encoder.size)
        self.critic = Critic(policy.body, policy.encoder.size).to(problem.device)
        self.novelty = Novelty(*policy.observed_features())
        self.snapshots = Snapshots(policy)
        self.actor_adam = Adam(policy.parameters())
        self.critic_adam = Adam(self.critic.parameters())

    def default_steps(self) -> int:
        problem, length = self.problem, self.problem.horizon
        if problem.cuts:  # the env names no length, so measure it
            length = play(problem, self.policy, self.goal.draw(4, 0), False).env_steps // 4
        if problem.env.branches:
            usual = min(6_000_000, 800_000 * length**2 * round(self.policy.head.trust))
            return usual * self.size.scale
        # Short episodes run many side by side, which makes their steps cheap.
        return min(1_500_000, 200_000 * length) if length <= 50 else 700_000

    def step(self, done: int, steps: int) -> Update:
        policy, goal, progress = self.policy, self.goal, done / steps
        usual = max(steps / 300, min(2048, steps / 16))
        if self.problem.env.branches:  # in smaller batches, an update's fixed costs would rule
            usual = max(usual, min(8192, steps / 100))
        least = max(8, min(32, self.size.episodes(steps / 120)))  # side by side, steps are cheaper
        count = self.size.batch(self.batch or usual, 0 if self.batch else least, steps - done)
        contexts = goal.draw(count, progress)
        episodes, batch = collect(self.problem, policy, contexts)
        self.size.observe(episodes)
        env_steps = episodes.env_steps
        if self.problem.constraint:  # exploration breaks limits that the final policy would keep
            probes = contexts[: max(2, count // 2)]
            greedy = play(self.problem, policy, probes, done > 0)
            goal.observe(probes, greedy.totals, progress)
            env_steps += greedy.env_steps
        else:
            goal.observe(contexts, episodes.totals, progress)
        if done == 0:  # harmless only now, while the policy ignores its inputs
            policy.encoder.fit(batch.inputs)

        lesson = self._prepare(batch, contexts, progress)
        with pinned(policy), pinned(self.critic):
            entropy, norm = self._learn(lesson, progress)

        if 0 < progress < _SETTLED:
            policy.encoder.fit(batch.inputs)
            goal.set_cost_unit(policy)
        if self.snapshots.due(progress):
            self.snapshots.take(self.agent())
        metrics = policy_metrics(policy, batch, entropy, norm)
        metrics["critic/error"] = self.critic.error.item()
        return Update(episodes, env_steps, metrics | goal.metrics())

    @torch.no_grad()
    def _prepare(self, batch: Steps, contexts: Tensor, progress: float) -> Lesson:
        policy, critic, trace = self.policy, self.critic, self.trace
        if trace is None:  # short episodes can lean on the critic; long ones look 10 steps ahead
            trace = min(0.9, max(0.0, 1 - 6 / self.size.length.item()))
        features = policy.encoder(batch.inputs)
        outputs = policy.network.in_chunks(features)
        values, costs = critic.values(features), self.goal.costs(batch, contexts, progress)
        weight = self.goal.emphasis(contexts)[batch.episode]
        weight /= weight.mean()
        if progress < _CURIOUS:
            noise = critic.error * (1 - trace**2) ** 0.5  # of one step, so the bonus has no units
            bonus = self.curiosity * (1 - progress / _CURIOUS) * noise * self.novelty(features)
            costs = costs - bonus / weight
        advantage = advantages(batch, costs, values, self.problem.discount, trace)
        target, advantage = values + advantage, advantage * weight
        target = critic.follow(target, advantage)
        # The running scale keeps the entropy bonus alive once the policy has stopped varying.
        advantage = advantage - advantage.mean()
        advantage /= advantage.square().mean().sqrt().maximum(critic.error).clamp(min=1e-300)
        log_density, _ = policy.head.score(outputs, batch.sample)
        return Lesson(
            features, batch.sample, log_density, advantage.float(), target, weight.float()
        )

    def _learn(self, lesson: Lesson, progress: float) -> tuple[Tensor, Tensor]:
        """Returns the last minibatch's entropies and the actor's gradient norm."""
        policy, rows = self.policy, len(lesson.features)
        rate, bonus = self.rate * (1 - progress), self.entropy * (1 - progress) ** 2
        bonus *= policy.head.entropy_weight
        clip = self.clip * policy.head.trust
        # On a GPU a minibatch takes as long whatever its size.
        parts = self.minibatches or min(16, max(8, rows // 1024 * lesson.features.is_cpu))
        for _ in range(self.epochs):
            for picks in torch.randperm(rows, device=self.problem.device).chunk(parts):
                features, sample, old, advantage, target, weight = (
                    x.index_select(0, picks) for x in lesson
                )
                new, entropy = policy.head.score(policy.network(features), sample)
                ratio = (new - old).clamp(max=10).exp()
                clipped = ratio.clamp(max(1 - clip, 1 / (1 + 2 * clip)), 1 + clip)
                blame = torch.maximum(ratio * advantage, clipped * advantage)
                earned = bonus * entropy.clamp(max=policy.head.enough_entropy)
                norm = self.actor_adam.descend((blame - earned).mean(), rate / policy.head.trust)
                misfit = (self.critic(features) - target).square()
                self.critic_adam.descend((weight * misfit).mean(), rate)
        return entropy, norm

    def agent(self) -> Agent:
        return Agent(self.policy, Plan([self.goal.best_context()]), self.problem.discount)

    def finish(self, steps: int) -> Outcome:
        # Playing a tensor env costs a small part of learning from it.
        share = 1.2 if self.problem.env.branches else 0.6 if self.problem.constraint else 0.15
        episodes = min(self.size.episodes(share * steps), _MOST_TO_SETTLE)
        earlier = self.snapshots.agents(self.problem.discount)
        return settle(self.problem, self.agent(), earlier, self.goal, episodes)
