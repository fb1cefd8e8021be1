"""PPO's errors and its surrogate."""

import torch
from torch import Tensor


def td_errors(cost: Tensor, value: Tensor, last: Tensor, discount: float) -> Tensor:
    """Of the mean, for episodes laid end to end.

    >>> last = torch.tensor([False, True, True])
    >>> td_errors(torch.ones(3), torch.tensor([3.0, 10.0, 4.0]), last, 0.5).tolist()
    [3.0, -9.0, -3.0]
    """
    return cost + discount * value.roll(-1).masked_fill(last, 0) - value


def clipped_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's pessimistic surrogate (Schulman et al., 2017), for advantages that are costs.

    >>> clipped_loss(torch.tensor([0.5, 2.0]), torch.ones(2), 0.25).tolist()
    [0.75, 2.0]
    """
    clipped = ratio.clamp(max(1 - clip, 1 / (1 + 2 * clip)), 1 + clip)
    return torch.maximum(ratio * advantage, clipped * advantage)
