"""Numbering the observations of a finite problem."""

import torch
from torch import Tensor


def keys_of(rows: Tensor) -> Tensor:
    """[n, columns] -> [n]. Roots of unlike numbers give each row a key of its own."""
    return (
        rows.double() @ (torch.arange(rows.shape[1], device=rows.device).double() + torch.pi).sqrt()
    )


class RowIndex:
    """Finds the number of each observation among `rows`, or that of one nearby."""

    def __init__(self, rows: Tensor) -> None:
        self.rows = rows.float()
        keys, self._order = keys_of(self.rows).sort()
        self._edges = (keys[1:] + keys[:-1]) / 2

    def __call__(self, obs: Tensor) -> Tensor:
        return self._order[torch.searchsorted(self._edges, keys_of(obs.float()))]
