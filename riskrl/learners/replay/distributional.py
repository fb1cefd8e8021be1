"""Quantile Q-learning on states that carry a budget."""

import torch
from torch import Tensor

from riskrl.agent import Agent, Plan
from riskrl.checks import number
from riskrl.learners.base import Learner, Outcome, Update
from riskrl.learners.batches import BatchSize
from riskrl.learners.budget.goal import Goal
from riskrl.learners.budget.settle import settle
from riskrl.learners.replay.actor import Actor
from riskrl.learners.replay.memory import Memory, Transitions, transitions
from riskrl.learners.replay.quantiles import MINIBATCH, QuantileCritic
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.rollout import collect

_ATOMS, _DRAWS = 32, 8
_UPDATES, _MINIBATCHES = 100, 8
_IMAGINED = 2048  # episodes an update


class Distributional(Learner):
    """Replays each step under other budgets, so it needs few env steps. For static risk.

    The critic learns the distribution of the costs still to come. `reuse` is about how often a
    step is learnt from.
    """

    needs = ("discrete actions",)

    def __init__(
        self, problem: Problem, policy: Policy, *, rate: float = 0.003, reuse: float = 40
    ) -> None:
        super().__init__(problem, policy)
        self.rate = number("learner.rate", rate, "(0, inf)")
        self.reuse = number("learner.reuse", reuse, "(0, inf)")
        self.goal, self.size = Goal(problem), BatchSize(problem, policy.encoder.size)
        self.memory = Memory(400_000, problem.device)
        self.quantiles, self.actor = QuantileCritic(policy, _ATOMS, crowded=True), Actor(policy)

    def default_steps(self) -> int:
        return 60_000

    def step(self, done: int, steps: int) -> Update:
        problem, policy, goal, progress = self.problem, self.policy, self.goal, done / steps
        count = self.size.batch(max(steps / _UPDATES, min(500, steps / 4)), 0, steps - done)
        contexts = goal.draw(max(count, _IMAGINED), progress)
        act = self.actor.explorer(policy, count, progress)
        episodes, batch = collect(problem, policy, contexts[:count], act)
        self.size.observe(episodes)
        seen = transitions(problem, batch, policy.head.action(batch.sample))
        self.memory.add(seen)

        with torch.no_grad():
            totals = episodes.totals
            if done > 0 and count < _IMAGINED:  # too few to rank the budgets, but the critic can
                totals = torch.cat([totals, self._imagined(contexts[count:])])
            goal.observe(contexts[: len(totals)], totals, progress)
            if progress < 0.1:
                goal.set_cost_unit(policy)
                policy.encoder.fit(
                    self._inputs(seen.state, seen.time, self._excess(seen, progress))
                )
                self.quantiles.fit_actions(seen)
        for _ in range(max(1, round(self.reuse * episodes.env_steps / (_MINIBATCHES * MINIBATCH)))):
            self._learn(progress, self.rate * (1 - progress))
        metrics = {"critic/unit": self.quantiles.unit.item()}
        return Update(episodes, episodes.env_steps, metrics | goal.metrics())

    def agent(self) -> Agent:
        return Agent(self.policy, Plan([self.goal.best_context()]), self.problem.discount)

    def finish(self, steps: int) -> Outcome:
        episodes = self.size.episodes(0.15 * steps)
        return settle(self.problem, self.agent(), [], self.goal, episodes)

    def _learn(self, progress: float, rate: float) -> None:
        quantiles, discount = self.quantiles, self.problem.discount
        seen = self.memory.sample(_MINIBATCHES * MINIBATCH)
        with torch.no_grad():
            excess, worth = self._excess(seen, progress), discount ** seen.time.double()
            features = self.policy.encoder(self._inputs(seen.state, seen.time, excess))
            later = self._to_come(seen.following, seen.time + 1, excess + worth * seen.cost, _DRAWS)
            outcomes = seen.cost.unsqueeze(-1) + discount * later * seen.going.unsqueeze(-1)
        quantiles.learn(quantiles.pairs(features, seen.action), outcomes, rate, None)

        asked = slice(max(128, min(512, 4096 // self.actor.tried)))
        lagrangian = self.goal.lagrangian

        def judge(actions: Tensor) -> Tensor:
            atoms = quantiles(quantiles.every_pair(features[asked], actions)).atoms
            ends = excess[asked, None] + worth[asked, None] * atoms.unflatten(0, actions.shape)
            # Far within its budget every action is free, and the mean breaks the tie.
            return (lagrangian.loss(ends, lagrangian.level) + 1e-3 * ends) @ quantiles.weights

        self.actor.improve(features[asked], judge, progress, rate)

    def _excess(self, seen: Transitions, progress: float) -> Tensor:
        """The cost so far less a newly drawn budget: the dynamics do not depend on it."""
        count = len(seen.cost)
        return seen.spent - self.goal.draw(max(count, _IMAGINED), progress)[:count, 0]

    def _inputs(self, state: Tensor, time: Tensor, excess: Tensor) -> Tensor:
        zeros = torch.zeros_like(excess)
        return self.policy.inputs(self.problem.env.observe(state), time, excess, zeros, zeros)

    def _to_come(self, state: Tensor, time: Tensor, excess: Tensor, draws: int) -> Tensor:
        """[n, draws] stratified samples of the costs still to come under the greedy policy."""
        features = self.policy.encoder(self._inputs(state, time, excess))
        atoms = self.quantiles(self.quantiles.pairs(features, self.actor.greedy(features))).atoms
        levels = torch.arange(draws, device=atoms.device) + torch.rand_like(atoms[:, :1])
        picks = torch.searchsorted(self.quantiles.weights.cumsum(0)[:-1], levels / draws)
        return atoms.gather(1, picks)

    def _imagined(self, contexts: Tensor) -> Tensor:
        stored = self.memory.stored
        firsts = (stored.time == 0).nonzero()[:, 0]
        first = stored.rows(firsts[torch.arange(len(contexts), device=firsts.device) % len(firsts)])
        return self._to_come(first.state, first.time, -contexts[:, 0], 1)[:, 0]
