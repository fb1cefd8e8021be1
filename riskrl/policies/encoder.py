"""Raw inputs to features of size about 1, whatever the env's units."""

import math

import torch
from torch import Tensor, nn

MOST_FEATURES = 10_000
_MOST_ONE_HOT = 512  # a larger category is written as two digits, each one-hot


class Encoder(nn.Module):
    """One-hot for categories; standardised, then asinh, for numbers, so outliers stay small."""

    numeric: Tensor
    digits: Tensor
    moments: Tensor
    shift: Tensor
    gain: Tensor

    def __init__(self, categories: list[int]) -> None:
        super().__init__()
        numeric = [column for column, count in enumerate(categories) if count == 0]
        digits, self.size = [], len(numeric)
        for column, count in enumerate(categories):
            base = count if count <= _MOST_ONE_HOT else math.isqrt(count - 1) + 1
            for unit in [] if count == 0 else [1] if base == count else [1, base]:
                digits.append([column, unit, base, self.size])
                self.size += base
        if self.size > MOST_FEATURES:
            raise ValueError(
                f"the observation has {self.size:,} features and the limit is {MOST_FEATURES:,}; "
                "shrink it with an observation wrapper"
            )
        self.register_buffer("numeric", torch.tensor(numeric), persistent=False)
        self.register_buffer("digits", torch.tensor(digits).long().view(-1, 4).T, persistent=False)
        # Rows: count, mean, and summed squared deviation.
        self.register_buffer("moments", torch.zeros(3, len(numeric), dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(len(numeric)))
        self.register_buffer("gain", torch.zeros(len(numeric)))

    def forward(self, inputs: Tensor) -> Tensor:
        """[n, columns] -> [n, size]"""
        if self.size == len(self.shift):
            return ((inputs - self.shift) * self.gain).asinh()
        numbers = ((inputs.index_select(1, self.numeric) - self.shift) * self.gain).asinh()
        column, unit, base, offset = self.digits
        hot = inputs.index_select(1, column).long() // unit % base + offset
        return nn.functional.pad(numbers, (0, self.size - len(self.shift))).scatter_(1, hot, 1.0)

    def fit(self, inputs: Tensor) -> None:
        """Add a batch to the running moments. A column that has never varied is ignored."""
        numbers = inputs.index_select(1, self.numeric).double()
        count, mean, squares = self.moments
        count += len(numbers)
        before = numbers - mean
        mean += before.sum(0) / count
        squares += (before * (numbers - mean)).sum(0)
        deviation = (squares / count).sqrt()
        self.shift.copy_(mean)
        self.gain.copy_(torch.where(deviation > 1e-6 * mean.abs() + 1e-30, 1 / deviation, 0))
