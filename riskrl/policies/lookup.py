"""A policy that looks its action up in a table."""

import torch
from torch import Tensor

from riskrl.policies.policy import Policy


class Lookup(Policy):
    """`actions[time, state]`, the last time standing for all later ones. It uses no network."""

    observations: Tensor
    actions: Tensor

    def __init__(self, like: Policy, states: Tensor, table: Tensor) -> None:
        spaces = like.observation_space, like.action_space
        super().__init__(*spaces, "softmax", like.body, like.signals)
        self.network.load_state_dict(like.network.state_dict())
        self.register_buffer("observations", states.float())
        self.register_buffer("actions", table)

    def forward(self, inputs: Tensor) -> Tensor:
        columns = self.observations.shape[1]
        # Roots of unlike numbers give each state a key of its own.
        mix = (torch.arange(columns, device=inputs.device).double() + torch.pi).sqrt()
        keys, order = (self.observations.double() @ mix).sort()
        state = order[
            torch.searchsorted((keys[1:] + keys[:-1]) / 2, inputs[:, :columns].double() @ mix)
        ]
        time = inputs[:, columns].long().clamp(max=len(self.actions) - 1)
        choices = torch.arange(self.head.size, device=inputs.device).unsqueeze(-1)
        return 100.0 * (choices == self.actions[time, state])
