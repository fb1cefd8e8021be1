"""Earlier policies, kept as rivals to the last one.

A safe policy is often found first and then unlearnt, once a riskier one scores about as well.
"""

import copy

import torch
from torch import Tensor, nn

from riskrl.agent import Agent, Plan
from riskrl.policies.policy import CONTEXT_SIZE, Policy

_MOMENTS = (0.005, 0.02, 0.1, 0.5)  # shares of the run


class Snapshots(nn.Module):
    contexts: Tensor
    taken: Tensor

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policies = [copy.deepcopy(policy) for _ in _MOMENTS]
        self.stored = nn.ModuleList(self.policies)
        self.register_buffer("contexts", torch.zeros(len(_MOMENTS), CONTEXT_SIZE).double())
        self.register_buffer("taken", torch.tensor(0))

    def due(self, progress: float) -> bool:
        return int(self.taken) < sum(moment <= progress for moment in _MOMENTS)

    def take(self, agent: Agent) -> None:
        self.policies[int(self.taken)].load_state_dict(agent.policy.state_dict())
        self.contexts[int(self.taken)] = self.contexts.new_tensor(agent.plan.contexts[0])
        self.taken += 1

    def agents(self, discount: float) -> list[Agent]:
        pairs = zip(self.policies, self.contexts[: int(self.taken)].tolist(), strict=False)
        return [Agent(policy, Plan([context]), discount) for policy, context in pairs]
