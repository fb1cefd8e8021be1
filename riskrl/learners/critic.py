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
    error: Tensor  # the running root mean square of its errors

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

    def follow(self, targets: Tensor, errors: Tensor) -> Tensor:
        """Adapt the units to a batch, and return its targets in them."""
        pace = torch.full_like(self.scale, _PACE).where(self.scale > 0, 1)
        shift = self.shift.lerp(targets.mean(), pace)
        scale = self.scale.square().lerp((targets - shift).square().mean(), pace).sqrt()
        self.error.copy_(self.error.square().lerp(errors.square().mean(), pace).sqrt())
        # Targets that hardly differ must not leave the predictions countless units away.
        scale = scale.maximum(self.error / 3).maximum(1e-6 * shift.abs())
        unit = scale.where(scale > 0, 1)
        self.network.weight.mul_(self.scale / unit)
        self.network.bias.copy_((self.network.bias * self.scale + self.shift - shift) / unit)
        self.shift.copy_(shift)
        self.scale.copy_(scale)
        return self.standard(targets)


def advantages(
    steps: Steps, costs: Tensor, values: Tensor, discount: float, trace: float
) -> Tensor:
    """How much more each step led to pay than the critic expected. Episodes are whole."""
    lengths = steps.episode.bincount()
    ends = lengths.cumsum(0)
    place = (ends - lengths)[steps.episode] + steps.time  # with episodes laid end to end
    costs, values = (torch.empty_like(x).index_copy_(0, place, x) for x in (costs, values))
    carry = torch.full_like(values, discount).index_fill_(0, ends - 1, 0)
    errors = costs + carry * values.roll(-1) - values
    carry, reach, longest = trace * carry, 1, int(lengths.max())
    while reach < longest and (discount * trace) ** reach > 1e-9:  # each pass sums twice as far
        errors = errors + carry * errors.roll(-reach)
        carry, reach = carry * carry.roll(-reach), 2 * reach
    return errors[place]
