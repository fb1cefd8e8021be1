"""A policy: observation and memory in, a distribution over actions out."""

from collections.abc import Callable

import torch
from gymnasium.spaces import Space
from torch import Tensor, nn

from riskrl.policies.encoder import Encoder
from riskrl.policies.heads import HEADS, head_name
from riskrl.spaces import categories

Body = Callable[[int], nn.Module]
CONTEXT_SIZE = 2  # an episode's budget, and the weight that it gives to a constraint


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

    def forward(self, features: Tensor) -> Tensor:
        """[n, inputs] -> [outputs, n]"""
        return torch.addmm(self.bias, self.weight, self.body(features).T)


class Policy(nn.Module):
    """Sees the observation, the time, the discounted cost so far, and the episode's context."""

    def __init__(self, observations: Space, actions: Space, head: str, body: Body) -> None:
        super().__init__()
        self.observation_space, self.action_space, self.body = observations, actions, body
        self.head_name = head_name(head, actions)
        self.encoder = Encoder(categories(observations) + [0] * (1 + CONTEXT_SIZE))
        self.head = HEADS[self.head_name](actions)
        self.network = Network(body, self.encoder.size, self.head.size)

    @staticmethod
    def inputs(observation: Tensor, time: int, spent: Tensor, context: Tensor) -> Tensor:
        """[n, columns + 3]: the observation, the time, the cost beyond the budget, the weight."""
        beyond = spent - context[:, 0]
        memory = torch.stack([torch.full_like(beyond, time), beyond, context[:, 1]], 1)
        return torch.cat([observation.float(), memory.float()], 1)

    def forward(self, inputs: Tensor) -> Tensor:
        """The head's outputs."""
        return self.network(self.encoder(inputs))

    def choose(self, inputs: Tensor, greedy: bool) -> Tensor:
        """The head's samples."""
        outputs = self(inputs)
        return self.head.greedy(outputs) if greedy else self.head.sample(outputs)
