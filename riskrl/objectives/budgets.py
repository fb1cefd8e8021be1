"""The distribution of training budgets. Its ranges come from the totals, so units do not matter."""

import torch
from torch import Tensor, nn

_WIDTH = 0.4  # of the Cauchy distribution, in spreads
_GAINS = 0.2  # the weight in the spread of totals below the median, against 2 for those above
_MARGIN = 0.5  # spreads by which budgets may lie beyond the totals seen
_PACE, _CENTRE_PACE, _RETURN_PACE = 0.1, 0.2, 0.03  # of running values, per batch


class Budgets(nn.Module):
    """A Cauchy distribution around the best budget, cut to the range of the totals.

    Its core refines the policy that will be reported. Its tails find better thresholds at any
    distance, and prepare the policies for other tails. A share `uniform` is spread evenly over
    the range instead.
    """

    centre: Tensor
    spread: Tensor  # the totals' mean distance from their median, mostly on the costly side
    ends: Tensor  # they jump out to a new extreme and return slowly, since it may be rare
    batches: Tensor

    def __init__(self, uniform: float = 0.0) -> None:
        super().__init__()
        self.uniform = uniform
        for name, shape in (("centre", ()), ("spread", ()), ("ends", (2,)), ("batches", ())):
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    def at(self, levels: Tensor) -> Tensor:
        """Uniform `levels` as draws."""
        width = (_WIDTH * self.spread).clamp(min=1e-300)
        low, high = self.ends[0] - self.margin, self.ends[1] + self.margin
        first, last = (((x - self.centre) / width).atan() for x in (low, high))
        core = first.lerp(last, (levels - self.uniform) / (1 - self.uniform))
        core = self.centre + width * core.tan()
        if not self.uniform:
            return core
        return low.lerp(high, levels / self.uniform).where(levels < self.uniform, core)

    def grid(self, count: int) -> Tensor:
        levels = torch.arange(count, dtype=torch.float64, device=self.centre.device)
        return self.at((levels + 0.5) / count)

    @property
    def margin(self) -> Tensor:
        return _MARGIN * self.spread

    def observe(self, totals: Tensor) -> None:
        seen, first = torch.stack(totals.aminmax()), not self.batches
        pace = _PACE if self.spread > 0 else 1.0
        deviation = totals - totals.median()
        self.spread.lerp_((2 * deviation).maximum(-_GAINS * deviation).mean(), pace)
        shrunk = self.ends.lerp(seen, 1.0 if first else _RETURN_PACE)
        self.ends.copy_(torch.stack([shrunk[0].minimum(seen[0]), shrunk[1].maximum(seen[1])]))
        self.batches += 1

    def move_towards(self, budget: Tensor, pace: float = 1.0) -> None:
        self.centre.lerp_(budget, pace * _CENTRE_PACE if self.batches > 1 else 1.0)
