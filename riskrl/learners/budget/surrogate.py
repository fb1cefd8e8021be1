"""One measure as the expected loss of the cost beyond a budget, which a critic can learn."""

import torch
from torch import Tensor, nn

from riskrl.evaluation import quantiles
from riskrl.learners.budget.curves import interpolate
from riskrl.risk.base import Risk
from riskrl.risk.influence import influence
from riskrl.risk.shortfall import Shortfall

_INSIDE, _OUTSIDE = 64, 24  # knots among the sampled costs, and on each side of them


class ShortfallLoss(nn.Module):
    """Exact: the budget is the threshold of the measure's shortfall form."""

    def __init__(self, form: Shortfall) -> None:
        super().__init__()
        self.form, self.cash, self._hinged = form, form.cash, form.hinged

    def forward(self, excess: Tensor) -> Tensor:
        return self.form.loss(excess).clamp(max=1e100)

    def paid(self, excess: Tensor) -> Tensor:
        """The part of the loss that is charged before the episode ends.

        Any choice gives the same total. A curved loss of a partial sum would dwarf the final loss.
        """
        return self(excess) if self._hinged else self.cash * excess


class InfluenceLoss(nn.Module):
    """The risk to first order: its influence function around the policy's recent totals."""

    knots: Tensor
    values: Tensor

    def __init__(self, risk: Risk) -> None:
        super().__init__()
        self.risk, self.cash = risk, float(risk.cash_additive)
        for name in ("knots", "values"):
            self.register_buffer(name, torch.zeros(2 * (_INSIDE + _OUTSIDE), dtype=torch.float64))

    def forward(self, excess: Tensor) -> Tensor:
        return interpolate(excess, self.knots, self.values)

    def paid(self, excess: Tensor) -> Tensor:
        return self.cash * excess

    def fit(self, totals: Tensor, centre: Tensor, reach: Tensor) -> None:
        """Tabulate it among `totals` and `reach` beyond, for an episode with budget `centre`."""
        levels = torch.linspace(0, 1, _INSIDE, dtype=totals.dtype, device=totals.device)
        ranked = quantiles(totals, levels)
        even = ranked[0].lerp(ranked[-1], levels)  # so that no gap between atoms is bare
        outer = reach * 1.4 ** -torch.arange(_OUTSIDE, dtype=totals.dtype, device=totals.device)
        knots = torch.cat([ranked[0] - outer, ranked, even, ranked[-1] + outer]).sort().values
        weights = torch.cat([torch.ones_like(totals), torch.zeros_like(knots)])
        values = influence(self.risk.smoothed(len(totals)), torch.cat([totals, knots]), weights)
        inside, tabulated = values.split([len(totals), len(knots)])
        # Beyond the sample an influence may be all but infinite, and would drown the rest.
        most = 10 * inside.abs().max() + 100 * (knots - centre).abs()
        self.knots.copy_(knots - centre)
        # Where it is zero everywhere, as VaR's is inside an atom, the mean shows the way.
        self.values.copy_(tabulated.clamp(-most, most).where(tabulated.any(), self.knots))
