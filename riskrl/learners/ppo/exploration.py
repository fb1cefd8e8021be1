"""Exploration breaks limits that the final policy would keep, so greedy episodes steer."""

import torch
from torch import Tensor

from riskrl.objectives.steering import exploring_of
from riskrl.policies.actor import Explorer
from riskrl.policies.policy import Policy


class PartlyGreedy(Explorer):
    """Plays the episodes from number `exploring` on greedily."""

    def __init__(self, policy: Policy, contexts: Tensor, discount: float) -> None:
        super().__init__(policy, contexts, discount)
        self.exploring = exploring_of(len(contexts))

    def initial_state(self, episodes: int, device: torch.device) -> Tensor:
        greedy = torch.arange(episodes, device=device) >= self.exploring
        return torch.column_stack([super().initial_state(episodes, device), greedy])

    def choose(self, outputs: Tensor, state: Tensor) -> Tensor:
        head = self.policy.head
        return head.greedy(outputs).where(state[:, self.state_size :] > 0, head.sample(outputs))
