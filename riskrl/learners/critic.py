"""A value network in any units, and generalised advantage estimation."""

import torch
from torch import Tensor, nn

from riskrl.policies.policy import Body, Network
from riskrl.rollout import Steps

_PACE = 0.1


class Critic(nn.Module):
    """Learns standardised values. When their scale moves, its predictions stay put (Pop-Art)."""

    shift: Tensor
    scale: Tensor
    error: Tensor  # the running root mean square of the advantages

    def __init__(self, body: Body, inputs: int) -> None:
        super().__init__()
        self.network = Network(body, inputs, 1)
        for name in ("shift", "scale", "error"):
            self.register_buffer(name, torch.zeros((), dtype=torch.float64))

    def forward(self, features: Tensor) -> Tensor:
        """[n] standardised values."""
        return self.network(features).squeeze(0)

    def values(self, features: Tensor) -> Tensor:
        return self.shift + self.scale * self.network.in_chunks(features)[0].double()

    def standard(self, values: Tensor) -> Tensor:
        return ((values - self.shift) / self.scale.where(self.scale > 0, 1)).float()

    def follow(self, targets: Tensor, errors: Tensor | None = None) -> Tensor:
        """Adapt the units to a batch, and return its targets in them."""
        pace = torch.full_like(self.scale, _PACE).where(self.scale > 0, 1)
        shift = self.shift.lerp(targets.mean(), pace)
        scale = self.scale.square().lerp((targets - shift).square().mean(), pace).sqrt()
        unit = scale.where(scale > 0, 1)
        self.network.weight.mul_(self.scale / unit)
        self.network.bias.copy_((self.network.bias * self.scale + self.shift - shift) / unit)
        self.shift.copy_(shift)
        self.scale.copy_(scale)
        if errors is not None:
            self.error.copy_(self.error.square().lerp(errors.square().mean(), pace).sqrt())
        return self.standard(targets)


def advantages(
    steps: Steps, costs: Tensor, values: Tensor, discount: float, trace: float
) -> Tensor:
    """How much more each step led to pay than the critic expected. Episodes are whole."""
    shape = int(steps.time.max()) + 2, int(steps.episode.max()) + 1
    place = steps.time * shape[1] + steps.episode
    grid = values.new_zeros(shape[0] * shape[1]).index_copy_(0, place, values)
    errors = costs + discount * grid[place + shape[1]] - values
    rows = grid.zero_().index_copy_(0, place, errors).view(shape).unbind()
    for row, following in zip(rows[-2::-1], rows[:0:-1], strict=True):
        row.add_(following, alpha=discount * trace)
    return grid[place]
