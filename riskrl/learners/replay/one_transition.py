"""A nested-risk critic for envs that give one outcome of each step."""

import torch
from torch import Tensor

from riskrl.learners.replay.actor import Actor
from riskrl.learners.replay.markov import MarkovCritic
from riskrl.learners.replay.memory import Memory, Transitions
from riskrl.learners.replay.quantiles import MINIBATCH, Belief, QuantileCritic
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.influence import influence

_ATOMS = 16
_MINIBATCHES = 12  # between two refreshes of the targets


class OneTransition(MarkovCritic):
    """Learns atoms of cost + discount V(s'), and Q as their risk plus the outcome's influence.

    The influence has the mean that the atoms miss, so their error reaches Q only to second order.
    """

    method = "the critic's estimate"
    exploring = 1.0

    def __init__(self, problem: Problem, policy: Policy) -> None:
        super().__init__(problem, policy)
        # Far quantiles overshoot in rare states, so only a thin tail gets them.
        self.quantiles = QuantileCritic(policy, _ATOMS, crowded=self.tail_share < 0.15)
        self.continuous = policy.head.continuous  # such actions must be placed far more finely

    def default_steps(self) -> int:
        return 400_000 if self.continuous else 300_000

    def round_steps(self, steps: int) -> float:
        return min(160 if self.continuous else 400, max(100, steps / 1000))

    def fit_inputs(self, seen: Transitions) -> None:
        super().fit_inputs(seen)
        self.quantiles.fit_actions(seen)

    def values(self, features: Tensor, actor: Actor) -> Tensor:
        return self.quantiles(self.quantiles.pairs(features, actor.greedy(features)), False).value

    def learn(self, memory: Memory, actor: Actor, progress: float, rate: float, size: float) -> int:
        seen, quantiles = memory.sample(_MINIBATCHES * MINIBATCH), self.quantiles
        with torch.no_grad():
            features = self.features(seen.state, seen.time)
            later = self.values(self.features(seen.following, seen.time + 1), actor)
            later = later.clamp(*memory.reach(self.problem, seen.time + 1))
            outcome = seen.cost + self.problem.discount * later * seen.going
            pairs = quantiles.pairs(features, seen.action)
            target = self._corrected_risk(quantiles(pairs), outcome)
            # A young critic takes its own errors for risk, and they would grow at each step back.
            target = outcome.lerp(target, min(1, 5 * progress))
        quantiles.learn(pairs, outcome.unsqueeze(-1), rate, target)

        asked = features[: max(128, min(512, 8192 // actor.tried))]

        def judge(actions: Tensor) -> Tensor:
            return quantiles(quantiles.every_pair(asked, actions), False).value.view(
                len(actions), -1
            )

        # An actor that follows a young critic runs to its bounds and stays there.
        actor.improve(asked, judge, progress, rate * min(1, 10 * progress))
        return 0

    def _corrected_risk(self, belief: Belief, outcome: Tensor) -> Tensor:
        risk, weights = self.problem.risk.smoothed(_ATOMS), self.quantiles.weights
        plain = risk(belief.atoms, weights)
        both = torch.cat([belief.atoms, outcome.unsqueeze(-1)], 1)
        missed = influence(risk, both, torch.cat([weights, weights.new_zeros(1)]))[:, -1]
        # An exponential influence would turn a young critic's errors into huge targets.
        most = 5 / self.tail_share * ((outcome - plain).abs() + belief.spread)
        return plain + missed.clamp(-most, most)
