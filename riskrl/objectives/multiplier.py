"""The Lagrange multipliers of a problem's constraints."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from riskrl.config.keys import constraint_key
from riskrl.problem import Problem

_LOG_RANGE = 7.0
_MOST_ERROR = 2.0


class Multiplier(nn.Module):
    """A proportional-integral controller of each multiplier's logarithm.

    A `level` is that logarithm, in units in which all the measures are of one size.
    """

    magnitudes: Tensor  # the largest root mean square so far of each measure's totals
    sizes: Tensor  # the same in the measure's own units
    levels: Tensor
    integral: Tensor

    def __init__(self, problem: Problem, gains: tuple[float, float]) -> None:
        super().__init__()
        self.proportional_gain, self.integral_gain = gains
        self.measures, count = problem.measures, len(problem.constraints)
        for name in ("levels", "integral"):
            self.register_buffer(name, torch.zeros(count, dtype=torch.float64))
        # A separate signal may not have shown itself yet, and its limit is then the only guide.
        pairs = zip(problem.constraints, problem.signals[1:], strict=True)
        least = [abs(x.limit) * (signal != problem.signal) for x, signal in pairs]
        self.register_buffer("sizes", torch.tensor([0, *least], dtype=torch.float64))
        self.register_buffer("magnitudes", torch.zeros_like(self.sizes))

    def fit(self, totals: Tensor) -> None:
        """Adapt the units to [signals, episodes] totals."""
        magnitudes = totals.square().mean(1).sqrt()
        sizes = [
            magnitude if risk.cash_additive else risk(row).abs()
            for risk, row, magnitude in zip(self.measures, totals, magnitudes, strict=True)
        ]
        self.magnitudes.copy_(self.magnitudes.maximum(magnitudes))
        self.sizes.copy_(self.sizes.maximum(torch.stack(sizes)))

    def weights(self, levels: Tensor) -> Tensor:
        """[..., constraints] -> [..., measures], in the objective's units. They stay bounded
        however hard a limit binds."""
        return pad(levels, (1, 0)).softmax(-1) / _relative(self.sizes)

    def cost_scales(self) -> Tensor:
        """Of each measure's signal, relative to the objective's."""
        return _relative(self.magnitudes)

    def values(self) -> Tensor:
        """The multipliers themselves: what a unit of each constraint's risk costs."""
        return self.levels.exp() / _relative(self.sizes)[1:]

    def metrics(self, values: Tensor | None = None) -> dict[str, float]:
        listed = enumerate((self.values() if values is None else values).tolist())
        return {f"{constraint_key(index)}/multiplier": value for index, value in listed}

    def take_over(self, other: "Multiplier", prices: Tensor) -> None:
        """Start in its units, at those `prices` for a unit of each constraint's signal."""
        self.magnitudes.copy_(other.magnitudes)
        self.sizes.copy_(other.sizes)
        self.start_at((prices * self.cost_scales()[1:]).log().clamp(-_LOG_RANGE, _LOG_RANGE))

    def start_at(self, levels: Tensor | float) -> None:
        self.levels[:] = self.integral[:] = levels

    def observe(self, violation: Tensor, usual: Tensor, pace: float = 1.0) -> None:
        """`violation` is each constraint's risk less its limit, and `usual` the size of one."""
        error = pace * (violation / usual).nan_to_num(0).clamp(-_MOST_ERROR, _MOST_ERROR)
        self.integral.add_(self.integral_gain * error).clamp_(-_LOG_RANGE, _LOG_RANGE)
        self.levels.copy_(self.integral + self.proportional_gain * error)


def _relative(sizes: Tensor) -> Tensor:
    """To the first, and 1 where either is not known yet."""
    return (sizes / sizes[0]).where((sizes > 0) & (sizes[0] > 0), 1)
