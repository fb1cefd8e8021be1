"""A value network in any units, and λ-returns."""

import torch
from torch import Tensor, nn

from riskrl.policies.policy import Body, Network

_PACE = 0.1
_SHORT_EPISODE = 6  # steps; within so few, a critic's errors cannot pile up


class Critic(nn.Module):
    """Learns standardised values. When their scale moves, its predictions stay put (Pop-Art).

    The value is the network's first output. Any others are the learner's to use.
    """

    shift: Tensor
    scale: Tensor
    error: Tensor  # the running root mean square of its errors

    def __init__(self, body: Body, inputs: int, outputs: int = 1) -> None:
        super().__init__()
        self.network = Network(body, inputs, outputs)
        for name in ("shift", "scale", "error"):
            self.register_buffer(name, torch.zeros((), dtype=torch.float64))

    def forward(self, features: Tensor) -> Tensor:
        """[n] standardised values."""
        return self.network(features)[0]

    def values(self, features: Tensor) -> Tensor:
        return self.shift + self.scale * self.network.in_chunks(features)[0].double()

    def standard(self, values: Tensor) -> Tensor:
        return ((values - self.shift) / self.scale.where(self.scale > 0, 1)).float()

    def follow(self, targets: Tensor, errors: Tensor) -> Tensor:
        """Adapt the units to a batch, and return its targets in them."""
        pace = torch.full_like(self.scale, _PACE).where(self.scale > 0, 1)
        shift = self.shift.lerp(targets.mean(), pace)
        scale = self.scale.square().lerp((targets - shift).square().mean(), pace).sqrt()
        self.error.copy_(self.error.square().lerp(errors.square().mean(), pace).sqrt())
        # Targets that hardly differ must not leave the predictions countless units away.
        scale = scale.maximum(self.error / 3).maximum(1e-6 * shift.abs())
        unit = scale.where(scale > 0, 1)
        self.network.weight[0].mul_(self.scale / unit)
        self.network.bias[0] = (self.network.bias[0] * self.scale + self.shift - shift) / unit
        self.shift.copy_(shift)
        self.scale.copy_(scale)
        return self.standard(targets)


def shortness(length: float) -> float:
    """1 for a short episode. With λ at 1 less this, λ-returns span one of that `length` in as many
    bootstraps as a short one has steps."""
    return min(1.0, _SHORT_EPISODE / length)


def lambda_sums(td_errors: Tensor, carry: Tensor) -> Tensor:
    """x[t] = td_errors[t] + carry[t] * x[t + 1] on the last axis; `carry` is 0 where episodes end.

    Each pass sums twice as far ahead, so the work grows with the logarithm of the reach.

    >>> lambda_sums(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0.5, 0.0, 0.0])).tolist()
    [2.0, 2.0, 4.0]
    """
    reach = 1
    while carry.max() > 1e-9:
        td_errors = td_errors + carry * td_errors.roll(-reach, -1)
        carry, reach = carry * carry.roll(-reach, -1), 2 * reach
    return td_errors
