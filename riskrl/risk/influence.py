"""What a measure's two gradients say about a sample."""

from typing import Any

import torch
from torch import Tensor
from torch.special import ndtri

from riskrl.risk.base import Measure, Risk, as_risk
from riskrl.risk.distribution import as_floats, distribution, expectation


def gradients(risk: Measure, costs: Tensor, weights: Any = None) -> tuple[Tensor, Tensor]:
    """The gradient in the costs, and the centred gradient in the normalised weights, in float64."""
    with torch.inference_mode(False), torch.enable_grad():
        if weights is not None:  # asking for a gradient keeps the costs of weight zero in place
            weights = as_floats("weights", weights).detach().clone().requires_grad_()
        costs, weights = (x.detach().clone().requires_grad_() for x in distribution(costs, weights))
        value = as_risk(risk).evaluate(costs, weights).sum()
        if not value.requires_grad:
            raise ValueError(f"the measure {as_risk(risk)} has no gradient: write it with torch")
        by_cost, by_weight = torch.autograd.grad(value, (costs, weights), materialize_grads=True)
    return by_cost, by_weight - expectation(by_weight, weights.detach(), keepdim=True)


def influence(risk: Measure, costs: Any, weights: Any = None) -> Tensor:
    """How the risk changes as each outcome becomes more likely, centred to mean zero.

    The policy gradient of the risk is `sum(weights * influence * grad log P(outcome))`.
    An outcome of weight zero gets the influence of a cost outside the sample.

    >>> from riskrl import Mean
    >>> influence(Mean(), [1.0, 3.0]).tolist()
    [-1.0, 1.0]
    """
    costs = as_floats("costs", costs)
    return gradients(risk, costs, weights)[1].to(costs.dtype)


def effective_count(risk: Measure, costs: Tensor) -> float:
    """How many of these outcomes the measure rests on: all for the mean, the tail for CVaR."""
    slopes = gradients(risk, costs)[0].abs()
    return float((slopes.sum().square() / slopes.square().sum()).nan_to_num(len(costs)))


def tail_share(risk: Risk) -> float:
    """The share of a normal sample that the measure rests on."""
    normal = ndtri((torch.arange(2000, dtype=torch.float64, device="cpu") + 0.5) / 2000)
    return min(risk.deciding_tail, effective_count(risk.smoothed(2000), normal / 1000) / 2000)
