"""One measure's expected loss: the greedy policy's value of a state, and what an action adds.

Over a long episode, one action matters far less than the value's own errors, so the two are learnt
apart, as in a dueling network. Both are expectations, which keep rare steps that quantiles lose.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from riskrl.learners.critic import Critic, lambda_sums
from riskrl.learners.expected_loss import loss_errors, misfit, predict, width_targets
from riskrl.learners.optim import MakeStepper
from riskrl.learners.replay.action_critic import MINIBATCH, ActionCritic
from riskrl.objectives.term import Term
from riskrl.policies.policy import Policy


class Round(NamedTuple):
    """Consecutive replayed steps, as every measure's critic sees them."""

    features: Tensor
    taken: Tensor  # the features with the stored action
    greedy: Tensor  # and with the policy's
    ends: Tensor
    worth: Tensor  # the discount to the episode's start
    weight: Tensor  # 0 where the outcome is unknown
    value_weight: Tensor
    carry: Tensor  # of the λ-sums
    order: Tensor  # of the rows to learn from


class Slopes(NamedTuple):
    """An action adds `mean` times its mean's advantage, and `curvature` times the rest."""

    mean: Tensor
    curvature: Tensor


class AdvantageCritic(ActionCritic):
    """Its outcome is the mean's TD error. Its value adds the loss's TD error beyond its slope."""

    value_weight, most_error = 3.0, 3000

    def parts(self, pairs: Tensor) -> Tensor:
        """[2, n] the expectations of those two."""
        belief = self(pairs, atoms=False)
        return torch.stack([belief.mean, belief.value - belief.mean])

    def _beyond(self, value: Tensor, mean: Tensor) -> Tensor:
        return value  # given apart, so that the mean's errors do not leak into it


class DuelingCritic(nn.Module):
    def __init__(
        self, term: Term, tail_share: float, policy: Policy, stepper: MakeStepper, sines: float
    ) -> None:
        super().__init__()
        self._term, self.tail_share = (term,), tail_share  # in a tuple, it is not stored twice
        self.value = Critic(policy.body, policy.encoder.size, 2).to(policy.cost_unit.device)
        self.optimizer = stepper(self.value.parameters())
        self.advantage = AdvantageCritic(policy, stepper, sines=sines)

    def learn(
        self, rows: Round, excess: Tensor, cost: Tensor, span: tuple[Tensor, Tensor], rate: float
    ) -> Slopes:
        """`span` bounds the costs to come. Returns the slopes of the rows in their `order`."""
        (term,), order = self._term, rows.order
        with torch.no_grad():
            ahead = predict(term, self.value, rows.features)
            # Errors that favour the greedy action add up, and could make it pay never to finish.
            ahead = ahead._replace(mean=ahead.mean.clamp(*span))
            errors = loss_errors(term, excess, ahead, cost, rows.ends, rows.worth)
            # Over the loss's steepest slope, the curvature is never much larger than the surprise.
            unit = errors.slope.abs() + term.usual_slope() / self.tail_share
            curvature = (errors.change - errors.slope * errors.surprise) / unit
            outcomes, parts = torch.stack([errors.surprise, curvature]), self.advantage.parts
            # The doubly robust correction: the stored action's part is swapped for the policy's.
            corrected = outcomes - parts(rows.taken) + parts(rows.greedy)
            surprise, curvature = corrected.where(rows.weight > 0, 0)
            change = errors.slope * surprise + unit * curvature
            sums = lambda_sums(torch.stack([surprise, change]), rows.carry)
            mean_target = self.value.follow((ahead.mean + sums[0])[order], sums[0, order])
            width_error = (sums[1] - errors.slope * sums[0]) / errors.gain
            targets = width_targets(term, self.value, ahead.output, errors.vega, width_error)
            columns = (x[order] for x in (rows.value_weight, rows.features, *targets))

        minibatches = (x.split(MINIBATCH) for x in (mean_target, *columns))
        for target, weight, features, width_target, vega in zip(*minibatches, strict=True):
            squares = misfit(self.value, features, target, width_target, vega)
            self.optimizer.step((weight * squares).mean(), rate)
        surprise, curvature = outcomes[:, order]
        self.advantage.learn(rows.taken[order], surprise, rate, curvature, rows.weight[order])
        return Slopes(errors.slope[order], unit[order] * (not term.linear))
