"""A nested-risk critic for envs that give one outcome of each step."""

import torch
from torch import Tensor

from riskrl.data.replay import ReplayBuffer, Transitions
from riskrl.learners.optim import MakeStepper
from riskrl.learners.replay.improvement import Improver
from riskrl.learners.replay.markov import MarkovCritic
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

    def __init__(self, problem: Problem, policy: Policy, stepper: MakeStepper) -> None:
        super().__init__(problem, policy)
        # Far quantiles overshoot in rare states, so only a thin tail gets them.
        self.quantiles = QuantileCritic(policy, _ATOMS, self.tail_share < 0.15, stepper)
        self.continuous = policy.head.continuous  # such actions must be placed far more finely

    def default_steps(self) -> int:
        return 400_000 if self.continuous else 300_000

    def round_steps(self, steps: int) -> float:
        return min(160 if self.continuous else 400, max(100, steps / 1000))

    def fit_inputs(self, steps: Transitions) -> None:
        super().fit_inputs(steps)
        self.quantiles.fit_actions(steps)

    def values(self, features: Tensor, actor: Improver) -> Tensor:
        return self.quantiles(self.quantiles.pairs(features, actor.greedy(features)), False).value

    def learn(
        self, buffer: ReplayBuffer, actor: Improver, progress: float, rate: float, size: float
    ) -> int:
        steps, quantiles = Transitions(*buffer.sample(_MINIBATCHES * MINIBATCH)), self.quantiles
        with torch.no_grad():
            features = self.features(steps.obs, steps.time)
            later = self.values(self.features(steps.next_obs, steps.time + 1), actor)
            later = later.clamp(*self._value_range(buffer, steps.time + 1))
            outcome = steps.cost + self.problem.discount * later * steps.not_done
            pairs = quantiles.pairs(features, steps.action)
            target = self._corrected_risk(quantiles(pairs), outcome)
            # A young critic takes its own errors for risk, and they would grow at each step back.
            target = outcome.lerp(target, min(1, 5 * progress))
        quantiles.learn(pairs, outcome.unsqueeze(-1), rate, target)

        asked = features[: max(128, min(512, 8192 // actor.tried))]

        def q_values(actions: Tensor) -> Tensor:
            return quantiles(quantiles.every_pair(asked, actions), False).value.view(
                len(actions), -1
            )

        # An actor that follows a young critic runs to its bounds and stays there.
        actor.improve(asked, q_values, progress, rate * min(1, 10 * progress))
        return 0

    def _value_range(self, buffer: ReplayBuffer, time: Tensor) -> tuple[Tensor, Tensor]:
        """The least and the most that can be paid from `time` on, by the costs so far stored."""
        problem, discount = self.problem, self.problem.discount
        left = problem.horizon - time.double() * (not problem.endless)
        left = left if discount == 1 else (1 - discount**left) / (1 - discount)
        least, most = Transitions(*buffer.columns).cost.aminmax()
        return left * least.clamp(max=0), left * most.clamp(min=0)

    def _corrected_risk(self, belief: Belief, outcome: Tensor) -> Tensor:
        risk, weights = self.problem.risk.smoothed(_ATOMS), self.quantiles.weights
        plain = risk(belief.atoms, weights)
        both = torch.cat([belief.atoms, outcome.unsqueeze(-1)], 1)
        missed = influence(risk, both, torch.cat([weights, weights.new_zeros(1)]))[:, -1]
        # An exponential influence would turn a young critic's errors into huge targets.
        most = 5 / self.tail_share * ((outcome - plain).abs() + belief.spread)
        return plain + missed.clamp(-most, most)
