"""The one way to run a policy: in rollouts, `Agent.act`, exports, solvers and baselines."""

from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from riskrl.policies.policy import CONTEXT_SIZE, Policy

Step = tuple[Tensor, Tensor, dict[str, Tensor]]  # actions, the next state, and extras
STATE_SIZE = 2 + CONTEXT_SIZE


class Actor(Protocol):
    """Plays many episodes side by side. All that it remembers is in its state, a row each."""

    def initial_state(self, episodes: int, device: torch.device) -> Tensor: ...

    def step(self, obs: Tensor, last_cost: Tensor, state: Tensor) -> Step:
        """`last_cost` is the raw cost of the previous step, and 0 at an episode's first."""


@dataclass(frozen=True)
class Plan:
    """How a policy is played. Each episode draws one of `contexts`, with the chances `shares`."""

    contexts: list[list[float]] = field(default_factory=lambda: [[0.0] * CONTEXT_SIZE])
    shares: list[float] = field(default_factory=lambda: [1.0])
    greedy: bool = True


def state_of(time: Tensor, cost_so_far: Tensor, contexts: Tensor) -> Tensor:
    """The state of a `PolicyActor` part of the way through its episodes."""
    return torch.column_stack([time.double(), cost_so_far, contexts])


class PolicyActor:
    """Its state is the time, the discounted cost so far, and the episode's context.

    A subclass may add columns of its own. The extras are the head's outputs and its sample.
    """

    def __init__(self, policy: Policy, plan: Plan, discount: float) -> None:
        self.policy, self.plan, self.discount = policy, plan, discount

    def contexts(self, episodes: int, device: torch.device) -> Tensor:
        contexts = torch.tensor(self.plan.contexts, dtype=torch.float64, device=device)
        if len(contexts) == 1:
            return contexts.expand(episodes, -1)
        edges = contexts.new_tensor(self.plan.shares).cumsum(0)[:-1]
        return contexts[(torch.rand(episodes, 1, device=device) >= edges).sum(1)]

    def initial_state(self, episodes: int, device: torch.device) -> Tensor:
        zeros = torch.zeros(episodes, dtype=torch.float64, device=device)
        return state_of(zeros, zeros, self.contexts(episodes, device))

    def choose(self, outputs: Tensor, state: Tensor) -> Tensor:
        """The head's samples."""
        head = self.policy.head
        return head.greedy(outputs) if self.plan.greedy else head.sample(outputs)

    def step(self, obs: Tensor, last_cost: Tensor, state: Tensor) -> Step:
        policy = self.policy
        time, cost_so_far, budget, level, *own = state.unbind(1)
        if self.discount < 1:
            last_cost = last_cost * self.discount ** (time - 1)
        cost_so_far = cost_so_far + last_cost
        excess = cost_so_far - budget
        if (offset := policy.offset).step:
            excess = excess - offset.over(time, self.discount)
        outputs = policy.forward(policy.inputs(obs, time, excess, level))
        sample = self.choose(outputs, state)
        state = torch.stack([time + 1, cost_so_far, budget, level, *own], 1)
        return policy.head.action(sample), state, {"outputs": outputs.T, "sample": sample}


class Explorer(PolicyActor):
    """Samples its actions, with a given context for each episode."""

    def __init__(self, policy: Policy, contexts: Tensor, discount: float) -> None:
        super().__init__(policy, Plan(greedy=False), discount)
        self.given = contexts

    def contexts(self, episodes: int, device: torch.device) -> Tensor:
        return self.given
