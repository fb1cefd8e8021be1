"""An exploration bonus for observations that recent batches rarely held."""

import torch
from torch import Tensor, nn


class Novelty(nn.Module):
    """For one-hot features this is minus the log of a state's frequency."""

    columns: Tensor
    power: Tensor

    def __init__(self, numbers: Tensor, categories: Tensor) -> None:
        super().__init__()
        columns = torch.cat([numbers, categories])
        # A rare category is surely a new place. A large number only may be.
        self.trust = 2.0 if len(categories) else 1.0
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("power", torch.zeros(len(columns)))

    def forward(self, features: Tensor) -> Tensor:
        """[n] bonuses of mean zero, which favour neither long episodes nor short ones."""
        squares = features.index_select(1, self.columns).square_()
        self.power.lerp_(squares.mean(0), 0.2)
        bonus = (squares @ (self.power + 1e-12).reciprocal()).log1p()
        return self.trust * (bonus - bonus.mean())
