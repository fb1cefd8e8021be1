"""Policies that look their action up in a table."""

from typing import NamedTuple

import torch
from torch import Tensor

from riskrl.data.rows import RowIndex, keys_of
from riskrl.policies.policy import Policy


class Lookup(Policy):
    """`actions[time, state]`, the last time standing for all later ones. It uses no network."""

    observations: Tensor
    actions: Tensor

    def __init__(self, like: Policy, states: Tensor, table: Tensor) -> None:
        spaces = like.observation_space, like.action_space
        super().__init__(*spaces, "softmax", like.body, like.signals, like.levels)
        self.network.load_state_dict(like.network.state_dict())
        self.register_buffer("observations", states.float())
        self.register_buffer("actions", table)

    def forward(self, inputs: Tensor) -> Tensor:
        obs, memory = inputs.tensor_split([self.observations.shape[1]], 1)
        choices = torch.arange(self.head.size, device=inputs.device).unsqueeze(-1)
        return 100.0 * (choices == self._action(RowIndex(self.observations)(obs), memory))

    def _action(self, state: Tensor, memory: Tensor) -> Tensor:
        return self.actions[memory[:, 0].long().clamp(max=len(self.actions) - 1), state]


class Choices(NamedTuple):
    """What a policy does at one time, a row for each state and costs so far."""

    state: Tensor
    paid: Tensor  # [n, signals]
    action: Tensor


class CostLookup(Lookup):
    """The action of the nearest listed costs so far. A context's last level numbers its plan.

    Every entry has a place on one line: its (plan, time, state) gives the whole part, and its
    costs the fraction. So one binary search finds it.
    """

    edges: Tensor  # the first place of each of the `actions`
    scales: Tensor  # the number of times, and the usual size of the costs so far

    def __init__(
        self, like: Policy, states: Tensor, table: Tensor, edges: Tensor, scales: Tensor
    ) -> None:
        super().__init__(like, states, table)
        self.register_buffer("edges", edges)
        self.register_buffer("scales", scales)

    @classmethod
    def of(cls, like: Policy, states: Tensor, plans: list[list[Choices]]) -> "CostLookup":
        """From each plan's choices at each time."""
        rows = [choices for plan in plans for choices in plan]
        cell = torch.cat([i * len(states) + x.state for i, x in enumerate(rows)])
        key, action = (
            torch.cat(x) for x in zip(*((keys_of(p), a) for _, p, a in rows), strict=True)
        )
        size = float(key.abs().mean()) or 1.0
        order = _place(cell, key, size).argsort()
        cell, key, action = cell[order], key[order], action[order]
        first = cell.diff(prepend=cell[:1] - 1) > 0
        edges = cell.double().where(first, _place(cell, (key + key.roll(1)) / 2, size))
        kept = first | (action != action.roll(1))
        return cls(like, states, action[kept], edges[kept], key.new_tensor([len(plans[0]), size]))

    def _action(self, state: Tensor, memory: Tensor) -> Tensor:
        times, size = self.scales[0], self.scales[1]
        row = memory[:, -1] * times + memory[:, 0].double().minimum(times - 1)
        key = keys_of(memory[:, 1 : 1 + len(self.signals)])
        place = _place(row * len(self.observations) + state, key, size)
        return self.actions[torch.searchsorted(self.edges[1:], place, right=True)]


def _place(cell: Tensor, key: Tensor, size: Tensor | float) -> Tensor:
    return cell + 0.5 + (key / size).atan() / 4
