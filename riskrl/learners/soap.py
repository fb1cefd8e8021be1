"""Adam in each matrix's own eigenbasis (SOAP; Vyas et al., 2025)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from riskrl.learners.optim import Adam

_REFRESH = 40  # steps between two eigendecompositions
_LARGEST_SIDE = 512


class Soap(Adam):
    """Fits a small network far more closely than Adam does in as many steps."""

    def __init__(self, parameters: Iterable[nn.Parameter], max_norm: float = 1.0) -> None:
        super().__init__(parameters, max_norm)
        self.bases = [_Basis(p) for p in self._trained]
        self.stored = nn.ModuleList(self.bases)

    def _apply_gradient(self, gradient: Tensor, rate: float) -> None:
        self.count += 1
        self.mean.lerp_(gradient, 0.1)
        sizes = self._sizes
        pairs = torch.stack([gradient, self.mean]).split(sizes, 1)
        refresh = (count := int(self.count)) % _REFRESH == 1
        turned = torch.cat([b(pair, refresh) for b, pair in zip(self.bases, pairs, strict=True)], 1)
        self.square.lerp_(turned[0].square(), max(0.01, 1 / count))
        steps = (turned[1] / (self.square.sqrt() + 1e-8)).clamp_(-1, 1).split(sizes)
        back = [basis.back(step) for basis, step in zip(self.bases, steps, strict=True)]
        self._flat.sub_(torch.cat(back), alpha=rate)


class _Basis(nn.Module):
    """Of the running second moments of a gradient's rows and columns. A vector is left as it is."""

    left: Tensor
    right: Tensor
    rows: Tensor
    columns: Tensor

    def __init__(self, parameter: Tensor) -> None:
        super().__init__()
        self.shape = parameter.shape
        self.turns = parameter.ndim == 2 and self.shape[1] > 1 and max(self.shape) <= _LARGEST_SIDE
        for side, names in enumerate([("left", "rows"), ("right", "columns")] * self.turns):
            identity = torch.eye(self.shape[side], device=parameter.device)
            self.register_buffer(names[0], identity)
            self.register_buffer(names[1], 0 * identity)

    def forward(self, pair: Tensor, refresh: bool) -> Tensor:
        if not self.turns:
            return pair
        pair = pair.view(2, *self.shape)
        gradient = pair[0]
        self.rows.addmm_(gradient, gradient.T, beta=0.99)
        self.columns.addmm_(gradient.T, gradient, beta=0.99)
        if refresh:  # eigenvalues come sorted, so each direction keeps about its scale
            for basis, moment in ((self.left, self.rows), (self.right, self.columns)):
                basis.copy_(torch.linalg.eigh(moment.double().nan_to_num()).eigenvectors)
        return (self.left.T @ pair @ self.right).flatten(1)

    def back(self, step: Tensor) -> Tensor:
        return (self.left @ step.view(self.shape) @ self.right.T).flatten() if self.turns else step
