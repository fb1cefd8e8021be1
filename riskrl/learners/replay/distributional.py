"""Quantile Q-learning on states that carry a budget."""

from typing import Any

import torch
from torch import Tensor

from riskrl.checks import number
from riskrl.data.batch import Batch
from riskrl.data.replay import ReplayBuffer, Transitions
from riskrl.learners.base import Candidate, Learner
from riskrl.learners.batches import BatchSize, centred
from riskrl.learners.optim import stepper_for
from riskrl.learners.replay.improvement import Improver, NoisyGreedy
from riskrl.learners.replay.quantiles import MINIBATCH, QuantileCritic
from riskrl.learners.soap import Soap
from riskrl.objectives.budgeted import BudgetedObjective
from riskrl.policies.actor import Actor, Plan
from riskrl.policies.agent import Agent
from riskrl.policies.policy import Policy
from riskrl.problem import Problem

_ATOMS, _DRAWS = 32, 8
_UNIFORM = 0.4  # of the budgets; the rest crowd around a sure policy, if that is found first
_UPDATES, _MINIBATCHES = 100, 8
_PLAN_TAIL = 30  # trial episodes in the tail, for each plan that is tried


class Distributional(Learner):
    """Replays each step under other budgets, so it needs few env steps. For static risk.

    The critic learns the distribution of the costs still to come. `reuse` is about how often a
    step is learnt from.
    """

    needs = ("discrete actions",)

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        *,
        rate: float = 0.003,
        reuse: float = 40,
        optimizer: Any = None,
    ) -> None:
        super().__init__(problem, policy)
        self.rate = number("learner.rate", rate, "(0, inf)")
        self.reuse = number("learner.reuse", reuse, "(0, inf)")
        self.objective = BudgetedObjective(problem, _UNIFORM)
        self.size, stepper = BatchSize(problem, policy.size), stepper_for(optimizer, Soap)
        self.buffer = ReplayBuffer(400_000, problem.device)
        self.quantiles = QuantileCritic(policy, _ATOMS, True, stepper)
        self.actor = Improver(policy, stepper)

    def default_steps(self) -> int:
        return 60_000

    def behaviour(self, progress: float) -> tuple[Actor, int]:
        usual = max(self.steps / _UPDATES, min(500, self.steps / 4))
        count = self.size.batch(usual, 0, self.steps_left(progress))
        self._contexts = self.objective.draw(count)
        return NoisyGreedy(self.policy, self._contexts, self.problem.discount, progress), count

    def update(self, batch: Batch, progress: float) -> dict[str, float]:
        policy, objective, discount = self.policy, self.objective, self.problem.discount
        self.size.observe(batch := centred(batch, policy, self.problem, first=progress == 0))
        self.buffer.add(steps := Transitions.of(batch, discount))
        objective.observe(self._contexts, totals := batch.totals(discount))
        if not (settled := progress >= 0.1):
            policy.fit_memory_scales(totals, batch.time.max() + 1, objective.spreads)
        policy.encoder.fit(self._inputs(steps.obs, steps.time, self._excess(steps)), settled)
        self.quantiles.fit_actions(steps, settled)
        for _ in range(max(1, round(self.reuse * len(batch) / (_MINIBATCHES * MINIBATCH)))):
            self._learn(progress, self.rate * (1 - progress))
        objective.aim(batch, self._first_values, progress)
        return {"critic/unit": self.quantiles.unit.item()} | objective.metrics()

    def agent(self) -> Agent:
        return Agent(self.policy, Plan([self.objective.centre.tolist()]), self.problem.discount)

    def candidates(self) -> list[Candidate]:
        """Few trial episodes would judge the budgets worse than the critic has."""
        in_tail = self.size.episodes(self.trial_steps()) * self.problem.tail_shares[0]
        plans = self.objective.plans()[: max(1, int(in_tail / _PLAN_TAIL))]
        return [Candidate("trained", self.policy, plans, self.objective.other_budgets())]

    def trial_steps(self) -> float:
        return 0.15 * self.steps

    def start_from(self, agent: Agent, state: dict[str, Any], env_steps: int) -> None:
        super().start_from(agent, state, env_steps)
        self.objective.start_at(agent.plan.contexts[0])

    def _learn(self, progress: float, rate: float) -> None:
        quantiles, objective, discount = self.quantiles, self.objective, self.problem.discount
        steps = Transitions(*self.buffer.sample(_MINIBATCHES * MINIBATCH))
        with torch.no_grad():
            excess, worth = self._excess(steps), discount ** steps.time.double()
            features = self.policy.encoder(self._inputs(steps.obs, steps.time, excess))
            atoms = self._to_come(steps.next_obs, steps.time + 1, excess + worth * steps.cost)
            levels = torch.arange(_DRAWS, device=atoms.device) + torch.rand_like(atoms[:, :1])
            picks = torch.searchsorted(quantiles.weights.cumsum(0)[:-1], levels / _DRAWS)
            later = atoms.gather(1, picks) * steps.not_done.unsqueeze(-1)
            outcomes = steps.cost.unsqueeze(-1) + discount * later
        quantiles.learn(quantiles.pairs(features, steps.action), outcomes, rate)

        # The actor meets unusual outcomes more often, or it would overlook a rare rich state.
        oddity = (outcomes.mean(1) - outcomes.mean()).square()
        count = max(128, min(512, 4096 // self.actor.tried))
        asked = torch.multinomial(oddity + oddity.mean() + 1e-300, count, replacement=True)

        def q_values(actions: Tensor) -> Tensor:
            atoms = quantiles(quantiles.every_pair(features[asked], actions)).atoms
            ends = excess[asked, None] + worth[asked, None] * atoms.unflatten(0, actions.shape)
            # Far within its budget every action is free, and the mean breaks the tie.
            return (objective.terms[0].loss(ends) + 1e-3 * ends) @ quantiles.weights

        self.actor.improve(features[asked], q_values, progress, rate)

    def _excess(self, steps: Transitions) -> Tensor:
        """The cost so far less a newly drawn budget: the dynamics do not depend on it."""
        return steps.cost_so_far - self.objective.draw(len(steps.cost))[:, 0]

    def _inputs(self, obs: Tensor, time: Tensor, excess: Tensor) -> Tensor:
        return self.policy.inputs(obs, time, excess[:, None], torch.zeros_like(excess)[:, None])

    def _to_come(self, obs: Tensor, time: Tensor, excess: Tensor) -> Tensor:
        """[n, atoms] the costs still to come under the greedy policy."""
        features = self.policy.encoder(self._inputs(obs, time, excess))
        return self.quantiles(self.quantiles.pairs(features, self.actor.greedy(features))).atoms

    def _first_values(self, obs: Tensor, contexts: Tensor) -> Tensor:
        excess = -contexts[:, 0]
        ends = excess.unsqueeze(-1) + self._to_come(obs, 0 * excess, excess)
        return (self.objective.terms[0].loss(ends) @ self.quantiles.weights).unsqueeze(0)
