"""The Lagrange multiplier of a constraint."""

import math

import torch
from torch import Tensor, nn

from riskrl.problem import Constraint
from riskrl.risk.base import Risk
from riskrl.risk.influence import influence, tail_share

_LOG_RANGE = 7.0
_LEAST_EPISODES, _LEAST_IN_TAIL = 20, 4  # on which a violation is measured
_PROPORTIONAL_GAIN, _INTEGRAL_GAIN = 0.3, 0.15


class Multiplier(nn.Module):
    """A proportional-integral controller of the multiplier's logarithm."""

    unit: Tensor  # the objective's spread over the constraint's, when both first had one
    level: Tensor  # the logarithm, in that unit
    integral: Tensor
    recent: Tensor  # totals, newest first and then NaN; a batch of long episodes has too few
    power: Tensor  # the running mean square of the violation

    def __init__(self, objective: Risk, constraint: Constraint) -> None:
        super().__init__()
        self.objective, self.constraint = objective, constraint
        for name in ("unit", "level", "integral", "power"):
            self.register_buffer(name, torch.zeros((), dtype=torch.float64))
        count = math.ceil(max(_LEAST_EPISODES, _LEAST_IN_TAIL / tail_share(constraint.risk)))
        self.register_buffer("recent", torch.full((count,), torch.nan, dtype=torch.float64))

    def value(self) -> float:
        return float(self.unit * self.level.exp())

    def weights(self, levels: Tensor) -> list[Tensor]:
        """Of the objective and the constraint. They stay bounded however hard the limit binds."""
        return [(-levels).sigmoid(), self.unit * levels.sigmoid()]

    def observe(self, totals: Tensor, progress: float) -> None:
        self.recent.copy_(torch.cat([totals, self.recent])[: len(self.recent)])
        if len(totals) < len(self.recent):
            totals = self.recent[self.recent.isfinite()]
        if self.unit == 0 and len(totals) > 1:
            risks = self.objective, self.constraint.risk
            first, second = (influence(r.smoothed(len(totals)), totals).abs().mean() for r in risks)
            ratio = first / second
            self.unit.copy_(ratio if 0 < ratio < torch.inf else torch.sign(totals.std()))
        violation = self.constraint.risk(totals) - self.constraint.limit
        self.power.lerp_(violation.square(), 0.05 if self.power > 0 else 1.0)
        error = (violation / self.power.sqrt()).nan_to_num(0).clamp(-2, 2) * (1 - progress)
        self.integral.add_(_INTEGRAL_GAIN * min(1, 4 * progress) * error).clamp_(
            -_LOG_RANGE, _LOG_RANGE
        )
        self.level.copy_(self.integral + _PROPORTIONAL_GAIN * error)
