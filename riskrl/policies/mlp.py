"""The default body."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from riskrl.checks import whole


class MLP(nn.Module):
    """Linear layers of the `hidden` sizes, each followed by SiLU."""

    def __init__(self, inputs: int, hidden: Sequence[int] = (64, 64)) -> None:
        super().__init__()
        if not isinstance(hidden, Sequence) or isinstance(hidden, str):
            raise ValueError(f"hidden must be a list of sizes, such as [64,64]; got {hidden!r}")
        self.layers = nn.ModuleList()
        for size in hidden:
            layer = nn.Linear(inputs, inputs := whole("a hidden size", size, 1, 16_384))
            nn.init.orthogonal_(layer.weight, 2**0.5)
            self.layers.append(layer)

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = functional.silu(layer.forward(features))
        return features
