"""The Lagrange multiplier of a constraint."""

import torch
from torch import Tensor, nn

from riskrl.problem import Constraint
from riskrl.risk.base import Risk
from riskrl.risk.influence import influence

_LOG_RANGE = 7.0
_PROPORTIONAL_GAIN, _INTEGRAL_GAIN = 0.3, 0.15


class Multiplier(nn.Module):
    """A proportional-integral controller of the multiplier's logarithm."""

    unit: Tensor  # the objective's spread over the constraint's, when both first had one
    level: Tensor  # the logarithm, in that unit
    integral: Tensor
    power: Tensor  # the running mean square of the violation

    def __init__(self, objective: Risk, constraint: Constraint) -> None:
        super().__init__()
        self.objective, self.constraint = objective, constraint
        for name in ("unit", "level", "integral", "power"):
            self.register_buffer(name, torch.zeros((), dtype=torch.float64))

    def value(self) -> float:
        return float(self.unit * self.level.exp())

    def weights(self, levels: Tensor) -> list[Tensor]:
        """Of the objective and the constraint. They stay bounded however hard the limit binds."""
        return [(-levels).sigmoid(), self.unit * levels.sigmoid()]

    def observe(self, totals: Tensor, progress: float) -> None:
        if self.unit == 0:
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
