"""A policy: observation and memory in, a distribution over actions out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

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

    def forward(self, features: Tensor, first: int | None = None) -> Tensor:
        """[n, inputs] -> [outputs, n], or only the `first` rows of that."""
        bias, weight = (
            (self.bias[:first], self.weight[:first]) if first else (self.bias, self.weight)
        )
        return torch.addmm(bias, weight, self.body(features).T)

    def in_chunks(self, features: Tensor) -> Tensor:
        """The same, in pieces that fit a CPU's cache or a small GPU's memory."""
        chunks = features.split(2048 if features.is_cpu else 2**19)
        return torch.cat([self.forward(rows) for rows in chunks], 1)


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
        self, observation: Tensor, time: int | Tensor, spent: Tensor, budget: Tensor, level: Tensor
    ) -> Tensor:
        """The observation, then the memory: time, cost beyond the budget on two scales, level."""
        beyond = spent - budget
        clock = torch.full_like(beyond, time) if isinstance(time, int) else time
        memory = torch.stack([clock, beyond, (beyond / self.cost_unit).asinh(), level], 1)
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


@contextmanager
def pinned(network: nn.Module) -> Iterator[None]:
    """Meanwhile, its parts and tensors are plain attributes, which must not be replaced.

    A module looks one up about as slowly as a small operation runs.
    """
    pins = [
        (vars(module), name, value)
        for module in network.modules()
        for part in (module._modules, module._parameters, module._buffers)
        for name, value in part.items()
    ]
    for attributes, name, value in pins:
        attributes[name] = value
    try:
        yield
    finally:
        for attributes, name, _ in pins:
            attributes.pop(name, None)
