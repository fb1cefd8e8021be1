"""An agent as a `torch.export` program, which runs without riskrl."""

import io
import os
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from riskrl import store
from riskrl.agent import Agent
from riskrl.policies.policy import CONTEXT_SIZE
from riskrl.spaces import categories, offsets


class _Program(nn.Module):
    """(observation, reward, memory) -> (action, memory), for n episodes side by side.

    The memory is the time, the cost so far and the context. It starts as zeros.
    """

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.policy, self.greedy, self.discount = agent.policy, agent.plan.greedy, agent.discount
        space = self.space = agent.policy.action_space
        self.contexts = torch.tensor(agent.plan.contexts, dtype=torch.float64)
        self.edges = torch.tensor(np.cumsum(agent.plan.shares)[:-1])
        self.first_seen = torch.tensor(offsets(agent.policy.observation_space))
        self.first_action = torch.tensor(offsets(space)).view(space.shape or ())
        if isinstance(space, spaces.Box):
            self.low, self.high = torch.tensor(space.low), torch.tensor(space.high)

    def forward(self, observation: Tensor, reward: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        time, spent, context = memory[:, 0], memory[:, 1], memory[:, 2:]
        pick = torch.zeros_like(time).long()
        if len(self.edges):
            pick = (torch.rand_like(time).unsqueeze(-1) >= self.edges).sum(-1)
        context = context.where(time.unsqueeze(-1) > 0, self.contexts[pick])
        spent = spent - (reward * self.discount ** (time - 1)).where(time > 0, 0)
        inputs = self.policy.inputs(observation - self.first_seen, time, spent, *context.unbind(1))
        action = self.policy.head.action(self.policy.choose(inputs, self.greedy))
        action = action.reshape(-1, *(self.space.shape or ())) + self.first_action
        if isinstance(self.space, spaces.Box):
            action = action if self.low.is_floating_point() else action.round()
            action = action.to(self.low.dtype).clamp(self.low, self.high)
        return action, torch.cat([torch.stack([time + 1, spent], 1), context], 1)


def write_program(agent: Agent, path: str | os.PathLike) -> None:
    path = Path(path).expanduser()
    if path.exists():
        raise ValueError(f"{path} exists and is never overwritten; choose another name")
    columns, batch = len(categories(agent.policy.observation_space)), torch.export.Dim("episodes")
    rewards = torch.zeros(3, dtype=torch.float64)
    example = torch.zeros(3, columns), rewards, rewards.new_zeros(3, 2 + CONTEXT_SIZE)
    program = _Program(agent).eval().requires_grad_(False)
    exported = torch.export.export(program, example, dynamic_shapes=[{0: batch}] * 3)
    for node in exported.graph.nodes:  # they hold this machine's paths
        node.meta.pop("stack_trace", None)
    torch.export.save(exported, buffer := io.BytesIO())
    path.parent.mkdir(parents=True, exist_ok=True)
    store.write_whole(path, buffer.getvalue())
