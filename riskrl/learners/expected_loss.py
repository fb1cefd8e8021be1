"""A critic's model of the expected loss beyond a budget.

The critic gives the mean m of the costs to come, and a width w. With x the cost so far less the
budget, the value is V = E[loss(x + m + w L)], for a standard logistic L. The width is not a
deviation: it is whatever makes V right, as an option's implied volatility is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from riskrl.learners.critic import Critic
from riskrl.objectives.budgeted import BudgetedObjective
from riskrl.objectives.term import Term
from riskrl.policies.policy import Policy

# In usual slopes of the loss.
SLOPE_FLOOR = 0.4  # bounds the weight of states that seem safe
WIDTH_FLOOR = 0.5  # a width that seems to have no effect is still learnt

_LEAST_WIDTH, _LEAST_WIDTH_SLOPE, _MOST_VEGA = 1e-3, 0.1, 10.0


class Prediction(NamedTuple):
    """Of the costs to come, in the money of their own time."""

    mean: Tensor
    width: Tensor
    output: Tensor  # the network's, behind the width


def predict(term: Term, critic: Critic, features: Tensor) -> Prediction:
    mean, output = critic.network.in_chunks(features).double()
    unit = critic.scale.where(critic.scale > 0, term.budgets.spread).clamp(min=1e-100)
    width = softplus(output, beta=2) + _LEAST_WIDTH
    return Prediction(critic.shift + critic.scale * mean, unit * width, output)


def first_predictions(
    objective: BudgetedObjective,
    policy: Policy,
    critics: Sequence[Critic],
    obs: Tensor,
    contexts: Tensor,
) -> list[Prediction]:
    """Each term's, at the start of an episode."""
    zeros = 0 * objective.split(contexts)[0]
    features = policy.encoder(objective.inputs(policy, obs, zeros[:, 0], zeros, contexts))
    return [predict(*pair, features) for pair in zip(objective.terms, critics, strict=True)]


def first_losses(
    objective: BudgetedObjective,
    policy: Policy,
    critics: Sequence[Critic],
    obs: Tensor,
    contexts: Tensor,
) -> Tensor:
    """[terms, n] expected losses at the start of an episode."""
    found = first_predictions(objective, policy, critics, obs, contexts)
    rows = zip(objective.terms, found, objective.split(contexts)[0].T, strict=True)
    return torch.stack([term.loss.expected(x.mean - budget, x.width) for term, x, budget in rows])


class LossErrors(NamedTuple):
    """Divided by the `gain`, V's error is in units of cost in every state. Far from the budget it
    is then the mean's own."""

    change: Tensor  # V's TD error
    surprise: Tensor  # the mean's
    slope: Tensor  # of V in x
    gain: Tensor  # its size, kept off 0
    vega: Tensor  # V's slope in the width, kept off 0, over the gain


def loss_errors(
    term: Term, excess: Tensor, ahead: Prediction, cost: Tensor, last: Tensor, worth: Tensor
) -> LossErrors:
    """[n] consecutive steps. `cost` is in the money of its own time, and `worth` discounts that to
    the start, as `excess` is."""
    with torch.enable_grad():
        end = (excess + worth * ahead.mean).requires_grad_()
        value = term.loss.expected(end, spread := (worth * ahead.width).requires_grad_())
        slope, vega = torch.autograd.grad(value.sum(), (end, spread), materialize_grads=True)
    value, end, usual = value.detach(), end.detach(), term.usual_slope()
    final = excess + worth * cost
    change = (term.loss(final).where(last, value.roll(-1)) - value) / worth
    surprise = (final.where(last, end.roll(-1)) - end) / worth
    gain = slope.abs() + SLOPE_FLOOR * usual
    floored = (vega.abs() + WIDTH_FLOOR * usual) / gain
    vega = floored if term.loss.convex else floored.copysign(vega)
    return LossErrors(change, surprise, slope, gain, vega)


def width_targets(
    term: Term, critic: Critic, output: Tensor, vega: Tensor, error: Tensor
) -> tuple[Tensor, Tensor]:
    """A Gauss-Newton step: the width's output should move by V's `error` over its slope. Returns
    a target for that slope times the output, and the slope."""
    # The softplus's derivative is kept off 0, so that a narrow width can grow again.
    slope = vega * (2 * output).sigmoid().clamp(min=_LEAST_WIDTH_SLOPE)
    slope = slope.clamp(-_MOST_VEGA, _MOST_VEGA)
    target = slope * output + error / critic.scale.clamp(min=1e-100)
    needed = not term.linear  # a mean would only fit noise to its width
    return needed * target.float(), needed * slope.float()


def misfit(
    critic: Critic, features: Tensor, mean_target: Tensor, width_target: Tensor, vega: Tensor
) -> Tensor:
    """[n] squared errors."""
    mean, output = critic.network(features)
    return (mean - mean_target).square() + (vega * output - width_target).square()
