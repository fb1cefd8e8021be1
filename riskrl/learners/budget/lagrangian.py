"""The objective's loss and any constraint's, weighted by a level of the multiplier."""

import torch
from torch import Tensor, nn

from riskrl.learners.budget.multiplier import Multiplier
from riskrl.learners.budget.surrogate import InfluenceLoss, ShortfallLoss
from riskrl.problem import Problem
from riskrl.risk.base import Risk, WeightedSum


class Lagrangian(nn.Module):
    """`budgeted`: the best policy depends on the budget. `exact`: losses are shortfall forms."""

    zero: Tensor

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        constraint = problem.constraint
        self.risks = problem.measures
        self.multiplier = Multiplier(problem.risk, constraint) if constraint else None
        joint = WeightedSum(self.risks, [1.0] * len(self.risks)).shortfall()
        linear = joint is not None and joint.linear
        self.budgeted = not linear and not all(risk.recursive() for risk in self.risks)
        # A lone entropic loss grows too fast to be taken at any budget but the right one.
        self.exact = linear or (joint is not None and self.budgeted)
        self.losses = [
            ShortfallLoss(form)
            if self.exact and (form := risk.shortfall())
            else InfluenceLoss(risk)
            for risk in self.risks
        ]
        self.fitted = nn.ModuleList(x for x in self.losses if isinstance(x, InfluenceLoss))
        self.register_buffer("zero", torch.zeros((), dtype=torch.float64), persistent=False)

    @property
    def level(self) -> Tensor:
        """The multiplier's current level."""
        return self.multiplier.level if self.multiplier else self.zero

    def loss(self, excess: Tensor, level: Tensor, paid: bool = False) -> Tensor:
        """Of a total's excess over its budget; with `paid`, the part charged before the end."""
        terms = zip(self._weights(level), self.losses, strict=True)
        first, *rest = (w * (loss.paid(excess) if paid else loss(excess)) for w, loss in terms)
        return sum(rest, first)

    def scores(self, budgets: Tensor, totals: Tensor) -> Tensor:
        """In shortfall form, their mean bounds the risk, and meets it at the best budget."""
        terms = zip(self._weights(self.level), self.losses, strict=True)
        cash = sum(weight * loss.cash for weight, loss in terms)
        return cash * budgets + self.loss(totals - budgets, self.level)

    def risk(self) -> Risk:
        return WeightedSum(self.risks, [float(weight) for weight in self._weights(self.level)])

    def fit(self, totals: Tensor, centre: Tensor, reach: Tensor) -> None:
        for loss in self.losses:
            if isinstance(loss, InfluenceLoss):
                loss.fit(totals, centre, reach)

    def _weights(self, level: Tensor) -> list[Tensor]:
        return self.multiplier.weights(level) if self.multiplier else [torch.ones_like(level)]
