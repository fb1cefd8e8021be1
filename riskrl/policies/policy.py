"""A policy: observation and memory in, a distribution over actions out."""

from collections.abc import Callable

import torch
from gymnasium.spaces import Space
from torch import Tensor, nn

from riskrl.policies.encoder import Encoder
from riskrl.policies.heads import HEADS, head_name
from riskrl.spaces import categories

Body = Callable[[int], nn.Module]
CONTEXT_SIZE = 2  # an episode's budget, and the level of a constraint's multiplier
_MEMORY_SIZE = 4


class Network(nn.Module):
    """A body and a linear layer that starts at zero, so that a new policy favours no action."""

    def __init__(self, body: Body, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = body(inputs).eval()
        hidden = self.body(torch.zeros(2, inputs))
        if not isinstance(hidden, Tensor) or hidden.ndim != 2 or len(hidden) != 2:
            raise ValueError("a body must map features [n, inputs] to one tensor [n, size]")
        self.weight = nn.Parameter(torch.zeros(outputs, hidden.shape[1]))
        self.bias = nn.Parameter(torch.zeros(outputs, 1))

    def forward(self, features: Tensor, only: int | slice | None = None) -> Tensor:
        """[n, inputs] -> [outputs, n], or `only` some rows of that."""
        if only is None:
            return torch.addmm(self.bias, self.weight, self.body(features).T)
        return self.weight[only] @ self.body(features).T + self.bias[only]


class Policy(nn.Module):
    """Sees the observation, the time, the discounted cost so far, and the episode's context."""

    cost_unit: Tensor  # the smallest distance from the budget that a learner wants resolved

    def __init__(self, observations: Space, actions: Space, head: str, body: Body) -> None:
        super().__init__()
        self.observation_space, self.action_space, self.body = observations, actions, body
        self.head_name = head_name(head, actions)
        seen = categories(observations)
        # Waves of many numbers at once would only help the network to memorise.
        sharp = [i for i, count in enumerate(seen) if count == 0] if seen.count(0) <= 2 else []
        sharp += range(len(seen), len(seen) + _MEMORY_SIZE - 1)
        self.encoder = Encoder(seen + [0] * _MEMORY_SIZE, sharp)
        self.head = HEADS[self.head_name](actions)
        self.network = Network(body, self.encoder.size, self.head.size)
        self.register_buffer("cost_unit", torch.full((), torch.inf, dtype=torch.float64))

    def inputs(
        self, observation: Tensor, time: int | Tensor, spent: Tensor, context: Tensor
    ) -> Tensor:
        """The observation, then the memory: time, cost beyond the budget on two scales, level."""
        beyond = spent - context[:, 0]
        clock = torch.full_like(beyond, time) if isinstance(time, int) else time
        memory = torch.stack([clock, beyond, (beyond / self.cost_unit).asinh(), context[:, 1]], 1)
        return torch.cat([observation.float(), memory.float()], 1)

    def observed_features(self) -> tuple[Tensor, Tensor]:
        """The indices of the features that are the observation's numbers, and its categories."""
        numbers, hot = len(self.encoder.numeric), self.encoder.hot_size
        return torch.arange(numbers - _MEMORY_SIZE), numbers + torch.arange(hot)

    def forward(self, inputs: Tensor) -> Tensor:
        """The head's outputs."""
        # A module's call costs as much as a small operation, and this runs at every step.
        return self.network.forward(self.encoder.forward(inputs))

    def choose(self, inputs: Tensor, greedy: bool) -> Tensor:
        """The head's samples."""
        outputs = self.forward(inputs)
        return self.head.greedy(outputs) if greedy else self.head.sample(outputs)
