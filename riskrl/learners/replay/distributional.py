"""Off-policy learning of static risk, on states that carry a budget."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from riskrl.checks import number
from riskrl.data.batch import Batch
from riskrl.data.replay import ReplayBuffer, first_obs, replay_rows
from riskrl.learners.base import Candidate, Learner
from riskrl.learners.batches import BatchSize, centred
from riskrl.learners.critic import shortness
from riskrl.learners.expected_loss import SLOPE_FLOOR, first_losses, first_predictions
from riskrl.learners.optim import stepper_for
from riskrl.learners.replay.action_critic import MINIBATCH
from riskrl.learners.replay.dueling import DuelingCritic, Round, Slopes
from riskrl.learners.replay.improvement import Improver, Leaning
from riskrl.learners.replay.windows import WINDOW, Steps, Windows
from riskrl.learners.soap import Soap
from riskrl.objectives.budgeted import BudgetedObjective
from riskrl.objectives.recent import Recent
from riskrl.objectives.steering import exploring_of
from riskrl.policies.actor import Actor, Plan
from riskrl.policies.agent import Agent
from riskrl.policies.heads import Gaussian
from riskrl.policies.policy import Policy
from riskrl.problem import Problem

# docs/methods.md gives the reasons. Pairs are shares of the run, unless they say otherwise.
UPDATES, ROUND = 100, 8 * MINIBATCH  # batches of a run; replayed steps between two targets
USUAL_ROUNDS, REUSE = 800, (6, 240)  # of a run; the least and the most replays of a step
UNIFORM = 0.2  # of the budgets; the rest crowd around a sure policy, if that is found first
RECENT_EPISODES = 16  # the fewest from which the budgets take their ranges
TRACE = 0.9  # the λ of the value's targets, at most
NEAR = 0.3  # deviations of the actions, within which a stored one is like the policy's
FAR_WEIGHT = 0.3  # in the value's fit, of a step whose action is not
MEMORY_RAMP, RISK_RAMP = (0.15, 0.35), (0.2, 0.5)  # over which they join the mean
MEAN_WEIGHT = 0.01  # in the loss; it breaks ties
MEMORY_GAIN = 3.0  # on the excess, in a short episode
PAIR_WIDTH = 0.3, 0.03  # of the actor's trial steps, at the start and at the end
WARM_UP = 0.1  # over which the actor's rate rises, and the inputs find their scales
LIMITED_PLANS = 8  # among which trials find a mix
PREDICTED, ESTIMATED = 512, 16_384  # totals that stand in for a batch, and for the final scoring
TRIALS = 0.15  # steps, for each step of training


class Distributional(Learner):
    """Replays each step under other budgets, so it needs few env steps. For static risk.

    `reuse` is about how often a step is learnt from. Left at None, it is higher in a short run.
    """

    constrained, offline = True, True
    inherited: Tensor  # whether its policy came from a checkpoint without these critics
    waiting: Tensor  # rounds for which that policy is still left as it is

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        *,
        rate: float = 0.003,
        reuse: float | None = None,
        optimizer: Any = None,
    ) -> None:
        super().__init__(problem, policy)
        self.rate = number("learner.rate", rate, "(0, inf)")
        self.reuse = None if reuse is None else number("learner.reuse", reuse, "(0, inf)")
        self.objective = BudgetedObjective(problem, UNIFORM)
        self.size, env = BatchSize(problem, policy.size), problem.env
        rows = replay_rows(env.observation_space, env.action_space)
        self.buffer = ReplayBuffer(rows, problem.device)
        self.recent = Recent(len(problem.measures) + policy.context_size, RECENT_EPISODES)
        # Clipping would shrink exactly the steps that hold a rare disaster.
        stepper = stepper_for(optimizer, partial(Soap, max_norm=math.inf), math.inf)
        self.shortness = shortness(problem.horizon)
        terms = zip(self.objective.terms, problem.tail_shares, strict=True)
        self.critics = [
            DuelingCritic(term, share, policy, stepper, self.shortness) for term, share in terms
        ]
        self.values = [critic.value for critic in self.critics]
        self.stored = nn.ModuleList(self.critics)
        if isinstance(policy.head, Gaussian):
            policy.head.clip_actions()
        self.actor = Improver(policy, stepper_for(optimizer, Soap), bool(problem.log))
        self.register_buffer("inherited", torch.tensor(False))
        self.register_buffer("waiting", torch.tensor(0))

    def default_steps(self) -> int:
        return min(max(60_000, 1000 * self.problem.horizon), 400_000)

    def behaviour(self, progress: float) -> tuple[Actor, int]:
        usual = max(self.steps / UPDATES, min(500, self.steps / 25))
        count = self.size.batch(usual, 0, self.steps_left(progress))
        if progress and not self.problem.constraints:  # long episodes come one at a time
            count = min(count, max(1, round(usual / float(self.size.length))))
        self._contexts, self._exploring = self.objective.draw(count), count
        if progress and self.problem.constraints:
            self._exploring = exploring_of(count)
            self._contexts[self._exploring :] = self.objective.centre
        discount = self.problem.discount
        return Leaning(self.policy, self._contexts, discount, progress, self._exploring), count

    def update(self, batch: Batch, progress: float) -> dict[str, float]:
        objective = self.objective
        self.size.observe(batch := centred(batch, self.policy, self.problem, first=progress == 0))
        self._remember(batch, progress)
        reuse = self.reuse or min(max(USUAL_ROUNDS * ROUND / self.steps, REUSE[0]), REUSE[1])
        windows = Windows(self.buffer)
        for _ in range(max(1, round(reuse * len(batch) / ROUND))):
            self._learn(windows, progress)
        if not self.waiting:
            losses = partial(first_losses, objective, self.policy, self.values)
            objective.aim(first_obs(Steps(*self.buffer.columns)), losses, progress)
        return {"critic/error": self.values[0].error.item()} | objective.metrics()

    def agent(self) -> Agent:
        return Agent(self.policy, Plan([self.objective.centre.tolist()]), self.problem.discount)

    def candidates(self) -> list[Candidate]:
        """Few trial episodes would judge the budgets worse than the critic has."""
        mixes = self.problem.constraints and self.trial_steps()
        plans = self.objective.plans()[: LIMITED_PLANS if mixes else 1]
        return [Candidate("trained", self.policy, plans, self.objective.other_budgets())]

    def trial_steps(self) -> float:
        return 0 if self.problem.log else TRIALS * self.steps

    def estimates(self) -> tuple[list[float], float]:
        totals = self._predicted(self.objective.centre.expand(ESTIMATED, -1))
        totals += self.policy.offset.total(self.problem.discount)
        risks = [float(risk(row)) for risk, row in zip(self.problem.measures, totals, strict=True)]
        return risks, float(totals[0].mean())

    def start_from(self, agent: Agent, state: dict[str, Any], env_steps: int) -> None:
        self.policy.load_state_dict(agent.policy.state_dict())
        self.objective.start_at(agent.plan.contexts[0])
        self.inherited.fill_(True)
        self.waiting.fill_(USUAL_ROUNDS // 2)

    @torch.no_grad()
    def _remember(self, batch: Batch, progress: float) -> None:
        policy, objective, problem = self.policy, self.objective, self.problem
        self.buffer.add(steps := Steps.of(batch, problem))
        totals, contexts = batch.totals(problem.discount), self._contexts
        greedy = totals[:, :0] if problem.log else totals[:, self._exploring :]
        if problem.log and progress >= WARM_UP:  # a log's totals are not the policy's
            totals = self._predicted(contexts := objective.draw(PREDICTED))
            greedy = self._predicted(objective.centre.expand(PREDICTED, -1))
        if objective.multiplier and greedy.numel():
            objective.multiplier.steer(greedy, progress)
        played = torch.cat([totals, contexts.T])
        played = max(played, self.recent.add(played), key=lambda x: x.shape[1])
        totals, contexts = played.split([len(totals), policy.context_size])
        objective.observe(contexts.T, totals)

        if not (settled := progress >= WARM_UP or bool(self.inherited)):
            longest = batch.time.max() + 1
            policy.fit_memory_scales(totals[objective.remembered], longest, objective.spreads)
            policy.fade_time(self.shortness)
        if not self.inherited:
            needed = bool(problem.constraints) or not problem.risk.linear
            opened = needed * self._after_mean(progress, MEMORY_RAMP)
            policy.set_memory_gates(opened * MEMORY_GAIN**self.shortness, opened * self.shortness)
        contexts = objective.draw(len(batch))
        inputs = objective.inputs(policy, steps.obs, steps.time, steps.cost_so_far, contexts)
        policy.encoder.fit(inputs, settled)
        for critic in self.critics:
            critic.advantage.fit_actions(steps.action, settled)

    @torch.no_grad()
    def _predicted(self, contexts: Tensor) -> Tensor:
        """[signals, n] totals of the greedy policy, stratified over the critics' beliefs."""
        starts, count = first_obs(Steps(*self.buffer.columns)), len(contexts)
        obs = starts[torch.arange(count, device=starts.device) % len(starts)]
        noise = ((torch.randperm(count, device=starts.device) + 0.5) / count).logit()
        found = first_predictions(self.objective, self.policy, self.values, obs, contexts)
        rows = zip(self.objective.terms, found, strict=True)
        return torch.stack([x.mean + (not term.linear) * x.width * noise for term, x in rows])

    def _learn(self, windows: Windows, progress: float) -> None:
        """The dynamics do not depend on the context, so each window gets a new one."""
        objective, rate = self.objective, self.rate * (1 - progress)
        steps, weight = windows.draw(ROUND // WINDOW)
        contexts = objective.draw(ROUND // WINDOW).repeat_interleave(WINDOW + 1, 0)
        rows, (budgets, levels) = self._round(steps, weight, contexts), objective.split(contexts)
        excess = steps.cost_so_far - budgets
        slopes = []
        for i, critic in enumerate(self.critics):
            span = self.problem.range_to_come(windows.least[i], windows.most[i], steps.time)
            slopes.append(critic.learn(rows, excess[:, i], steps.cost[:, i], span, rate))
        if self.waiting:
            self.waiting -= 1
            return
        asked = rows.order[: self.actor.states]
        factors = self._factors(slopes, levels[asked], progress).unsqueeze(-2)

        def q_values(actions: Tensor) -> Tensor:
            pairs = self.critics[0].advantage.every_pair(rows.features[asked], actions)
            advantages = torch.stack([critic.advantage.parts(pairs) for critic in self.critics])
            return (factors * advantages.unflatten(-1, (len(actions), -1))).sum((0, 1))

        self.actor.observe(rows.features[asked], steps.action[asked], rate)
        first, last = PAIR_WIDTH
        rate *= _ramp(progress, 0, WARM_UP)
        width = first * (last / first) ** progress
        self.actor.improve(rows.features[asked], q_values, progress, rate, width)

    @torch.no_grad()
    def _round(self, steps: Steps, weight: Tensor, contexts: Tensor) -> Round:
        policy, discount = self.policy, self.problem.discount
        pairs = self.critics[0].advantage.pairs
        inputs = self.objective.inputs(policy, steps.obs, steps.time, steps.cost_so_far, contexts)
        features = policy.encoder(inputs)
        taken, greedy = pairs(features, steps.action), pairs(features, self.actor.greedy(features))
        distance = (taken - greedy)[:, features.shape[1] :].square().mean(1).double()
        near = (-distance / (2 * NEAR**2)).exp() if policy.head.continuous else distance == 0
        # As in Retrace, a sum stops where the policy would act otherwise.
        carry = discount * min(TRACE, 1 - self.shortness) * near * (weight > 0) * ~steps.ends
        value_weight = (near + FAR_WEIGHT) * weight
        known = weight.nonzero()[:, 0]
        return Round(
            features,
            taken,
            greedy,
            steps.ends,
            discount ** steps.time.double(),
            weight,
            (value_weight / value_weight.mean()).float(),
            carry,
            known[torch.randperm(len(known), device=known.device)],
        )

    def _factors(self, slopes: list[Slopes], levels: Tensor, progress: float) -> Tensor:
        """[terms, 2, n] on the advantages. They give the Lagrangian's, over its slope.

        A young critic takes its own errors for risk, so the mean comes first.
        """
        risk = 1.0 if self.inherited else self._after_mean(progress, RISK_RAMP) ** 2
        usual = torch.stack([term.usual_slope() for term in self.objective.terms]).unsqueeze(-1)
        mean, curvature = (
            risk * torch.stack(x)[:, : len(levels)] for x in zip(*slopes, strict=True)
        )
        gains = mean.abs() + (1 - risk + SLOPE_FLOOR) * usual
        factors = torch.stack([mean + (1 - risk + MEAN_WEIGHT) * usual, curvature], 1)
        if not (multiplier := self.objective.multiplier):
            return factors / gains
        weights = multiplier.weights(levels).T
        return factors * weights.unsqueeze(1) / (multiplier.cost_scales() @ (weights * gains))

    def _after_mean(self, progress: float, ramp: tuple[float, float]) -> float:
        """A short episode has little skill to learn first, so its ramps come sooner."""
        return _ramp(progress / max(1e-9, 1 - self.shortness), *ramp)


def _ramp(progress: float, start: float, end: float) -> float:
    return min(1.0, max(0.0, (progress - start) / (end - start)))
