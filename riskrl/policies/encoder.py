"""Raw inputs to features of size about 1, whatever the env's units."""

import math

import torch
from torch import Tensor, nn

_MOST_ONE_HOT = 512  # a larger category is written as two digits, each one-hot
_CONSTANT = 1e-9  # a relative deviation that the rounding of the moments may cause
_FREQUENCIES = (3.0, 6.0, 12.0)


class Encoder(nn.Module):
    """Features, in this order: numbers, one-hot categories, and waves.

    A number is standardised, then passed through asinh so that outliers stay small. The `sharp`
    columns also enter as sines and cosines, with which a small network can draw fine boundaries.
    """

    numeric: Tensor
    digits: Tensor
    waves: Tensor
    moments: Tensor
    shift: Tensor
    gain: Tensor
    gate: Tensor  # a factor on each feature

    def __init__(self, categories: list[int], sharp: list[int]) -> None:
        super().__init__()
        numeric = [column for column, count in enumerate(categories) if count == 0]
        digits, self.hot_size = [], 0
        for column, count in enumerate(categories):
            base = count if count <= _MOST_ONE_HOT else math.isqrt(count - 1) + 1
            for unit in [] if count == 0 else [1] if base == count else [1, base]:
                digits.append([column, unit, base, self.hot_size])
                self.hot_size += base
        self.size = len(numeric) + self.hot_size + 2 * len(sharp) * len(_FREQUENCIES)
        chosen = (torch.tensor(numeric).unsqueeze(-1) == torch.tensor(sharp)).float()
        waves = torch.cat([frequency * chosen for frequency in _FREQUENCIES], 1)
        self.register_buffer("waves", waves, persistent=False)
        self.register_buffer("numeric", torch.tensor(numeric).long(), persistent=False)
        self.register_buffer("digits", torch.tensor(digits).long().view(-1, 4).T, persistent=False)
        # Rows: count, mean, and summed squared deviation.
        self.register_buffer("moments", torch.zeros(3, len(numeric), dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(len(numeric)))
        self.register_buffer("gain", torch.zeros(len(numeric)))
        self.register_buffer("gate", torch.ones(self.size))

    def forward(self, inputs: Tensor) -> Tensor:
        """[n, columns] -> [n, size]"""
        numbers = inputs.index_select(1, self.numeric) if self.hot_size else inputs
        parts = [((numbers - self.shift) * self.gain).asinh()]
        if self.hot_size:
            column, unit, base, offset = self.digits
            hot = inputs.index_select(1, column).long() // unit % base + offset
            parts.append(inputs.new_zeros(inputs.shape[0], self.hot_size).scatter_(1, hot, 1.0))
        if (waves := self.waves).numel():
            angles = parts[0] @ waves
            parts += [angles.sin().mul_(0.5), angles.cos().mul_(0.5)]
        return torch.cat(parts, 1).mul_(self.gate)

    def set_gates(self, numbers: slice, plain: float, waves: float) -> None:
        """Scale the features of those of the numeric columns, and their waves."""
        self.gate[: len(self.numeric)][numbers] = plain
        self.gate[len(self.numeric) + self.hot_size :][self.waves[numbers].any(0).repeat(2)] = waves

    def flatten_waves(self) -> None:
        """Their steep slopes would blow up a gradient that runs back through many steps."""
        self.register_buffer("waves", torch.zeros_like(self.waves))  # stored, from now on

    def fit(self, inputs: Tensor, settled: bool = False) -> None:
        """Add a batch to the running moments. A column is ignored until it has varied.

        Once `settled`, only such a column may change its scale, and only once.
        """
        if settled and self.gain.all():
            return
        numbers = inputs.index_select(1, self.numeric).double()
        count, mean, squares = self.moments
        count += len(numbers)
        before = numbers - mean
        mean += before.sum(0) / count
        squares += (before * (numbers - mean)).sum(0)
        deviation = (squares / count).sqrt()
        gain = torch.where(deviation > _CONSTANT * mean.abs() + 1e-30, 1 / deviation, 0)
        free = (self.gain == 0) | (not settled)
        self.shift.copy_(mean.where(free, self.shift))
        self.gain.copy_(gain.where(free, self.gain))
