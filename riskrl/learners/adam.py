"""Adam on one flat vector."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam(nn.Module):
    """torch's fused kernel without `torch.optim.Adam`, whose first use takes over a second.

    The parameters become views of one vector, so they must be on their final device.
    """

    mean: Tensor
    square: Tensor
    count: Tensor

    def __init__(self, parameters: Iterable[nn.Parameter], largest_norm: float = 1.0) -> None:
        super().__init__()
        self._trained = [p for p in parameters if p.requires_grad]
        self._flat = nn.utils.parameters_to_vector(self._trained).detach()
        nn.utils.vector_to_parameters(self._flat, self._trained)
        self._largest_norm = largest_norm
        self.register_buffer("mean", torch.zeros_like(self._flat))
        self.register_buffer("square", torch.zeros_like(self._flat))
        self.register_buffer("count", self._flat.new_zeros(()))

    def descend(self, loss: Tensor, rate: float) -> Tensor:
        """One step down the clipped gradient. Returns its norm before clipping."""
        gradient, norm = self._gradient(loss)
        adam(
            [self._flat], [gradient], [self.mean], [self.square], [], [self.count],
            fused=True, lr=rate, beta1=0.9, beta2=0.99, eps=1e-8,
            amsgrad=False, weight_decay=0.0, maximize=False,
        )  # fmt: skip
        return norm

    def _gradient(self, loss: Tensor) -> tuple[Tensor, Tensor]:
        parts = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts])
        norm = torch.linalg.vector_norm(gradient)
        return gradient.div_((norm / self._largest_norm).clamp(min=1)), norm
