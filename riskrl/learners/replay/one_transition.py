"""A nested-risk critic for envs that give one outcome of each step."""

from typing import Any

import torch
from torch import Tensor

from riskrl.collectors.source import EnvSource
from riskrl.data.batch import Batch
from riskrl.data.replay import REPLAY_ROWS, ReplayBuffer, Transitions, stratified
from riskrl.evaluation.bounds.estimates import ENOUGH_IN_TAIL
from riskrl.evaluation.evaluate import default_episodes
from riskrl.evaluation.final import NO_VALUE
from riskrl.learners.optim import MakeStepper
from riskrl.learners.replay.action_critic import MINIBATCH, ActionCritic, Belief
from riskrl.learners.replay.improvement import Improver
from riskrl.learners.replay.markov import MarkovCritic
from riskrl.policies.actor import Plan, PolicyActor
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.influence import influence

_ATOMS = 16
_MINIBATCHES = 12  # between two refreshes of the targets
_OUTLIER = 10  # mean surprises, beyond which a step is replayed more often
_MOST_INFLUENCE = 5  # surprises per share of the tail, after weighting
_MOST_SCORED = 300_000  # steps


class OneTransition(MarkovCritic):
    """Learns atoms of cost + discount V(s'), and Q as their risk plus the outcome's influence.

    The influence has the mean that the atoms miss, so their error reaches Q only to second order.
    """

    method = "the critic's estimate, corrected on fresh episodes"
    exploring, most_rows = 1.0, REPLAY_ROWS

    def __init__(self, problem: Problem, policy: Policy, stepper: MakeStepper) -> None:
        super().__init__(problem, policy)
        # Far quantiles overshoot in rare states, so only a thin tail gets them.
        self.quantiles = ActionCritic(policy, stepper, _ATOMS, self.tail_share < 0.15)
        self.surprises = ReplayBuffer(self.capacity, problem.device)  # a row for each stored step
        self.continuous = policy.head.continuous  # such actions must be placed far more finely

    def default_steps(self) -> int:
        return 400_000 if self.continuous else 300_000

    def round_steps(self, steps: int) -> float:
        return min(160 if self.continuous else 400, max(100, steps / 1000))

    def observe(self, batch: Batch, steps: Transitions, settled: bool) -> None:
        super().observe(batch, steps, settled)
        self.quantiles.fit_actions(steps.action, settled)
        self.surprises.add(((steps.cost - steps.cost.median()).abs(),))

    def values(self, features: Tensor, actor: Improver) -> Tensor:
        return self.quantiles(self.quantiles.pairs(features, actor.greedy(features)), False).value

    def learn(
        self, buffer: ReplayBuffer, actor: Improver, progress: float, rate: float, size: float
    ) -> int:
        # Prioritised replay of outliers alone. Weighted back, a rare disaster then counts in full.
        surprises, quantiles = self.surprises.columns[0], self.quantiles
        priority = 1 + (surprises / surprises.mean().clamp(min=1e-300) - _OUTLIER).relu()
        picks = stratified(priority, _MINIBATCHES * MINIBATCH)
        picks = picks[torch.randperm(len(picks), device=picks.device)]
        steps, weight = Transitions(*buffer.rows(picks)), priority.mean() / priority[picks]
        with torch.no_grad():
            features = self.features(steps.obs, steps.time)
            later = self.values(self.features(steps.next_obs, steps.time + 1), actor)
            extremes = Transitions(*buffer.columns).cost.aminmax()
            later = later.clamp(*self.problem.range_to_come(*extremes, steps.time + 1))
            outcome = steps.cost + self.problem.discount * later * steps.not_done
            belief = quantiles(pairs := quantiles.pairs(features, steps.action))
            self.surprises.write(picks, ((outcome - belief.mean).abs(),))
            # A young critic takes its own errors for risk, and they would grow at each step back.
            target = outcome.lerp(self._target(belief, outcome, weight), min(1, 5 * progress))
        quantiles.learn(pairs, outcome, rate, target, weight)

        asked = features[: actor.states]
        actor.observe(asked, steps.action[: actor.states], rate)

        def q_values(actions: Tensor) -> Tensor:
            return quantiles(quantiles.every_pair(asked, actions), False).value.view(
                len(actions), -1
            )

        # An actor that follows a young critic runs to its bounds and stays there.
        actor.improve(asked, q_values, progress, rate * min(1, 10 * progress))
        return 0

    def _target(self, belief: Belief, outcome: Tensor, weight: Tensor) -> Tensor:
        atoms = belief.atoms
        if self.problem.risk.recursive():  # its threshold is its value, which atoms may not show
            atoms = atoms + (belief.value - self._influence(atoms, outcome)[0]).unsqueeze(-1)
        plain, missed = self._influence(atoms, outcome)
        # An exponential influence would turn a young critic's errors into huge targets.
        most = (
            _MOST_INFLUENCE / self.tail_share * ((outcome - plain).abs() + belief.spread) / weight
        )
        return plain + missed.clamp(-most, most)

    def _influence(self, atoms: Tensor, outcome: Tensor) -> tuple[Tensor, Tensor]:
        """The atoms' risk, and the outcome's influence on it."""
        risk, weights = self.problem.risk.smoothed(_ATOMS), self.quantiles.weights
        both = torch.cat([atoms, outcome.unsqueeze(-1)], 1)
        missed = influence(risk, both, torch.cat([weights, weights.new_zeros(1)]))[:, -1]
        return risk(atoms, weights), missed

    @torch.no_grad()
    def estimate(self, actor: Improver, length: float) -> dict[str, Any]:
        """Adds up the critic's Bellman errors on fresh episodes, each weighted by how likely the
        worst case is to come its way. That cancels the critic's error to first order."""
        problem, quantiles, discount = self.problem, self.quantiles, self.problem.discount
        count = max(2, min(default_episodes(problem, length), int(_MOST_SCORED / length)))
        batch = EnvSource(problem).collect(PolicyActor(self._policy[0], Plan(), discount), count)
        steps = Transitions.of(batch := self.offset.centred(batch, discount), discount)
        lengths, totals = batch.episode.bincount(), batch.totals(discount)[0]
        first = self.values(self.features(batch.obs[batch.starts], 0 * lengths), actor)
        total, weight, doubt = first.clone(), torch.ones_like(first), 0.0
        for time in range(int(lengths.max())):
            alive = (lengths > time).nonzero()[:, 0]
            now, share = Transitions(*(x[batch.starts[alive] + time] for x in steps)), weight[alive]
            belief = quantiles(quantiles.pairs(self.features(now.obs, now.time), now.action))
            if share.sum().square() < ENOUGH_IN_TAIL * share.square().sum():
                # The rest is unchecked. A wrong critic may put it near 0, so real costs count too.
                to_come = (totals[alive] - now.cost_so_far) / discount**time
                doubt = float(share @ belief.value.abs().maximum(to_come.std(correction=0))) / count
                break
            later = self.values(self.features(now.next_obs, now.time + 1), actor)
            outcome = now.cost + discount * later * now.not_done
            atoms, spread = _recalibrated(belief, outcome, share / share.sum())
            plain, missed = self._influence(atoms, outcome)
            total[alive] += share * (plain + missed - belief.value)
            # The worst case's density is the influence's slope.
            density = (self._influence(atoms, outcome + 0.1 * spread)[1] - missed) / spread + 1e-4
            weight[alive] = discount * share * density * share.sum() / (share @ density)
        if not total.isfinite().all():
            return NO_VALUE | {"method": "it rests on outcomes too rare to be drawn"}
        return self._reported(first, total, doubt, float(totals.std()))


def _recalibrated(belief: Belief, outcome: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """The atoms and their spread, moved and stretched to fit these outcomes on average."""
    mean = belief.mean + share @ (outcome - belief.mean)
    spread = belief.spread.clamp(min=1e-100)
    stretch = (share @ (outcome - mean).abs() / (share @ spread)).clamp(min=1e-6)
    shape = belief.atoms - belief.mean.unsqueeze(-1)
    return mean.unsqueeze(-1) + stretch * shape, stretch * spread
