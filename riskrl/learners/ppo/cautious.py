"""A branch that minimises the risk: PPO on replayed episodes, relabelled with other budgets."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from riskrl.data.batch import Batch
from riskrl.data.replay import ReplayBuffer, replay_rows, stratified
from riskrl.learners.base import Candidate
from riskrl.learners.critic import lambda_sums, shortness
from riskrl.learners.expected_loss import first_losses, loss_errors, predict, width_targets
from riskrl.learners.ppo import tuning
from riskrl.learners.ppo.branch import Branch, Minibatch, Settings
from riskrl.learners.ppo.episodes import Episodes, replayed
from riskrl.learners.ppo.exploration import PartlyGreedy
from riskrl.learners.ppo.penalised import PenalisedBranch
from riskrl.learners.ppo.targets import td_errors
from riskrl.objectives.budgeted import BudgetedObjective
from riskrl.policies.actor import Actor, Explorer, Plan
from riskrl.policies.heads import Gaussian, Head
from riskrl.policies.policy import Policy
from riskrl.problem import Problem

_SAMPLED_RANK = 5  # among the plans, of the one that samples its actions


class CautiousBranch(Branch):
    seeking: Tensor  # whether it has yet to find a policy that keeps the limits

    def __init__(self, warm: bool, problem: Problem, policy: Policy, settings: Settings) -> None:
        name = "cautious after the mean" if warm else "cautious from the start"
        super().__init__(name, problem, policy, settings, len(problem.measures))
        self.warm = warm
        self.objective = BudgetedObjective(problem)
        self.register_buffer("seeking", torch.tensor(bool(problem.constraints) and not warm))
        if self.objective.multiplier and not warm:
            self.objective.multiplier.start_at(tuning.SAFE_LEVEL)
        spaces, most = (policy.observation_space, policy.action_space), tuning.REPLAY_NUMBERS
        rows = replay_rows(*spaces, numbers=most) * min(problem.scale, 8)
        self.buffer = ReplayBuffer(rows, problem.device)
        # A tensor env's steps cost next to nothing, so fresh ones beat further passes.
        affordable = 0 if problem.env.branches else tuning.PASS_WORK // policy.encoder.size
        self.passes = settings.epochs or min(max(affordable, tuning.PASSES[0]), tuning.PASSES[1])
        # Each pass meets the same rare disasters again, which a fast actor would memorise.
        self.actor_share = min(1.0, tuning.FULL_RATE_PASSES / self.passes)

    def clipping(self) -> tuple[float, float]:
        return math.inf, tuning.BETA2

    def entropy_weight(self, progress: float) -> float:
        """Against the usual advantage: their root mean square is mostly that of rare disasters."""
        refining = self.problem.constraints and not (self.seeking or self.warm)
        return (tuning.REFINING_ENTROPY if refining else 1) * float(self.typical) * (1 - progress)

    def continue_from(self, other: Branch) -> None:
        """Take its networks, and explore again."""
        self.policy.load_state_dict(other.policy.state_dict())
        self.critics[0].load_state_dict(other.critics[0].state_dict())
        self.policy.forget_memory_scales()
        _bound_noise(self.policy.head, 0.0)
        if isinstance(other, PenalisedBranch) and self.objective.multiplier:
            self.objective.multiplier.take_over(other.multiplier, other.prices())

    def actor(self, episodes: int) -> Actor:
        self._contexts, self._exploring = self.objective.draw(episodes), episodes
        if not self.problem.constraints or not self.env_steps:
            return Explorer(self.policy, self._contexts, self.problem.discount)
        actor = PartlyGreedy(self.policy, self._contexts, self.problem.discount)
        self._exploring = actor.exploring
        self._contexts[self._exploring :] = self._contexts.new_tensor(self.plan().contexts)
        return actor

    def plan(self) -> Plan:
        return Plan([self.objective.centre.tolist()])

    def candidate(self) -> Candidate:
        plans = self.objective.plans()
        if not self.problem.constraints:
            plans.insert(_SAMPLED_RANK, Plan(plans[0].contexts, greedy=False))
        return Candidate(self.name, self.policy, plans, self.objective.other_budgets())

    def steer(self, batch: Batch, progress: float) -> Candidate | None:
        """Returns the policy, the first time that it keeps the limits."""
        multiplier = self.objective.multiplier
        if not multiplier or self._exploring == len(batch.final_obs):
            return None
        greedy = batch.totals(self.problem.discount)[:, self._exploring :]
        if not (multiplier.steer(greedy, progress) and self.seeking):
            return None
        safe = self.candidate()
        self.seeking.fill_(False)
        multiplier.start_at(multiplier.integral.clamp(max=tuning.FREE_LEVEL))
        return safe

    def _learn(self, batch: Batch, progress: float) -> dict[str, float]:
        objective, count = self.objective, self._exploring
        self._remember(batch, progress)
        for _ in range(self.passes):
            rows = self._targets(replayed(self.buffer, objective.draw(count), len(batch)), progress)
            with _faster_noise(self.policy.head):
                metrics = self._sweep(*_by_surprise(rows), progress)
            _bound_noise(self.policy.head, progress)
        # The critic smooths over the kinks of a short episode, and so underrates tight budgets.
        lead = tuning.LEAD * is_short(self.problem)
        losses = partial(first_losses, objective, self.policy, self.critics)
        objective.aim(batch.obs[batch.starts], losses, progress, lead)
        return metrics | objective.metrics()

    @torch.no_grad()
    def _remember(self, batch: Batch, progress: float) -> None:
        policy, objective, discount = self.policy, self.objective, self.problem.discount
        totals, count = batch.totals(discount), self._exploring
        objective.observe(self._contexts[:count], totals[:, :count])
        steps = Episodes.of(batch, policy.head, self._contexts, discount)
        totals, spreads = totals[objective.remembered], objective.spreads
        above = (totals.T - totals.median(1).values).relu() / spreads.clamp(min=1e-300)
        weight = (1 / (1 + tuning.EPISODE_PRIORITY * above.amax(1))).float()[batch.episode]
        update = float(objective.budgets[0].batches)
        steps = steps._replace(weight=weight, update=steps.update + update)
        if update == 1:  # played before any budget was known, by a policy that ignored it
            steps = steps._replace(context=objective.draw(totals.shape[1])[batch.episode])
        steps = steps.rows(slice(int((batch.episode < count).sum())))
        self.buffer.add(steps)
        if progress < tuning.FIT_UNTIL and not self.inherited:
            self._set_gates(progress)
            policy.fit_memory_scales(totals, batch.time.max() + 1, spreads)
        settled = progress >= tuning.FIT_UNTIL or bool(self.inherited)
        policy.encoder.fit(self._inputs(steps), settled)

    def _set_gates(self, progress: float) -> None:
        """Waves resolve single steps, which only a short episode needs."""
        short = shortness(float(self.length))
        # A trained network meets its new inputs gradually.
        opened = min(1.0, progress / tuning.GATE_RAMP) if self.warm else 1.0
        self.policy.set_memory_gates(opened * tuning.MEMORY_GAIN, opened * short)
        if not self.warm:
            self.policy.fade_time(short)

    def _final_trace(self) -> float:
        """A skill needs a long trace, and a choice among rare disasters a short one. On a short
        episode the value has kinks that the critic smooths over, so real outcomes count more."""
        longest = self._longest_trace()
        usual = min(tuning.TRACE if self.warm else tuning.COLD_TRACE, longest)
        return max(usual, tuning.SHORT_TRACE * (1 - longest))

    def _inputs(self, steps: Episodes) -> Tensor:
        paid, contexts = steps.cost_so_far, steps.context
        return self.objective.inputs(self.policy, steps.obs, steps.time, paid, contexts)

    @torch.no_grad()
    def _targets(self, steps: Episodes, progress: float) -> Minibatch:
        policy, discount = self.policy, self.problem.discount
        features = policy.encoder(self._inputs(steps))
        outputs = policy.network.in_chunks(features)
        log_prob = policy.head.log_prob_and_entropy(outputs, steps.sample)[0].float()
        ratio = (log_prob - steps.log_prob).exp()
        weight = steps.weight * ratio.clamp(max=tuning.MOST_RATIO)
        # V-trace (Espeholt et al., 2018): a sum stops where this policy would act otherwise.
        carry = discount * ratio.clamp(max=1).roll(-1).masked_fill(steps.last, 0)

        budgets, levels = self.objective.split(steps.context)
        terms = [self._term(i, steps, features, budgets, carry) for i in range(len(self.critics))]
        errors, gains, *targets = (torch.stack(column, 1) for column in zip(*terms, strict=True))
        if multiplier := self.objective.multiplier:
            # The Lagrangian's TD error over its slope, with every signal at the objective's scale.
            slopes = multiplier.weights(levels) * gains
            errors = errors * slopes / (slopes @ multiplier.cost_scales()).unsqueeze(-1)
        advantage = lambda_sums(errors.sum(1), self._trace(self._final_trace(), progress) * carry)
        advantage = weight * self._standardised(advantage, weight)
        return Minibatch(
            features, steps.sample, log_prob, advantage, weight, steps.weight, *targets
        )

    def _term(
        self, index: int, steps: Episodes, features: Tensor, budgets: Tensor, carry: Tensor
    ) -> tuple[Tensor, ...]:
        """One measure's TD errors and their gains, and its critic's three targets."""
        term, critic, cost = self.objective.terms[index], self.critics[index], steps.cost[:, index]
        discount, excess = self.problem.discount, (steps.cost_so_far - budgets)[:, index]
        ahead, worth = predict(term, critic, features), discount ** steps.time.double()
        errors = loss_errors(term, excess, ahead, cost, steps.last, worth)
        tied = errors.change + tuning.MEAN_WEIGHT * term.usual_slope() * errors.surprise
        surprise = td_errors(cost, ahead.mean, steps.last, discount)
        factor = tuning.MOST_SURPRISE / self.problem.tail_shares[index]
        most = factor * (surprise.abs() + surprise.abs().mean())
        td_error, value_error = (
            (x / errors.gain).clamp(-most, most) for x in (tied, errors.change)
        )
        carry = self._longest_trace() * carry
        mean_error, value_error = lambda_sums(torch.stack([surprise, value_error]), carry)

        target = critic.follow(ahead.mean + mean_error, mean_error)
        widths = width_targets(term, critic, ahead.output, errors.vega, value_error)
        return td_error, errors.gain, target, *widths


def is_short(problem: Problem) -> bool:
    return problem.horizon <= tuning.SHORT_HORIZON


@contextmanager
def _faster_noise(head: Head) -> Iterator[None]:
    """Extrapolates the change in a Gaussian's deviation. Exploration is itself a risk, and at the
    network's pace the policy would keep a margin for noise that it will not have when played."""
    before = [parameter.detach().clone() for parameter in head.parameters()]
    yield
    for parameter, old in zip(head.parameters(), before, strict=True):
        parameter.data.copy_(old.lerp(parameter.data, tuning.NOISE_SPEED))


def _bound_noise(head: Head, progress: float) -> None:
    """The gradient of a disaster grows as the deviation shrinks, and would stall all else."""
    if isinstance(head, Gaussian):
        first, last = tuning.LEAST_LOG_STD
        least = first + (last - first) * progress**tuning.FLOOR_FADE
        head.log_std.data.clamp_(least, tuning.MOST_LOG_STD)


def _by_surprise(rows: Minibatch) -> tuple[Minibatch, Tensor]:
    """Importance sampling of steps: large advantages are drawn often, and weighted back."""
    size, weight = rows.advantage.abs(), rows.weight
    weighted, flat = tuning.PRIORITY_FLOORS
    priority = size / (size.mean() + 1e-30) + weighted * weight / (weight.mean() + 1e-30) + flat
    back = priority.mean() / priority
    picks = stratified(priority, max(1, int(tuning.LEARNT_SHARE * len(size))))
    rows = rows._replace(
        advantage=rows.advantage * back, weight=weight * back, state_weight=rows.state_weight * back
    )
    return rows, picks[torch.randperm(len(picks), device=picks.device)]
