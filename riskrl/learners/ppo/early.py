"""A copy of a branch's policy in training, kept as a candidate.

A sure but modest policy is often found first, and unlearnt once a bolder one scores about as well.
Under constraints, the copy is of a policy that surely keeps them.
"""

import copy

import torch
from torch import Tensor, nn

from riskrl.learners.base import Candidate
from riskrl.policies.actor import Plan
from riskrl.policies.policy import Policy

_PLANS = 24


class EarlyPolicy(nn.Module):
    contexts: Tensor  # NaN where there is no plan

    def __init__(self, policy: Policy, name: str) -> None:
        super().__init__()
        self.name, self.policy = name, copy.deepcopy(policy)
        self.register_buffer(
            "contexts", torch.full((_PLANS, policy.context_size), torch.nan).double()
        )

    def keep(self, candidate: Candidate) -> None:
        self.policy.load_state_dict(candidate.policy.state_dict())
        contexts = [plan.contexts[0] for plan in candidate.plans if plan.greedy][:_PLANS]
        self.contexts[: len(contexts)] = self.contexts.new_tensor(contexts)

    def candidates(self) -> list[Candidate]:
        plans = [Plan([row]) for row in self.contexts[self.contexts[:, 0].isfinite()].tolist()]
        return [Candidate(self.name, self.policy, plans)] if plans else []
