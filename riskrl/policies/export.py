"""An agent as a `torch.export` program, which runs without riskrl."""

import io

import torch
from gymnasium import spaces
from torch import Tensor, nn

from riskrl.data.spaces import categories, offsets
from riskrl.policies.actor import STATE_SIZE
from riskrl.policies.agent import Agent


class _Program(nn.Module):
    """(observation, reward, memory) -> (action, memory), for n episodes side by side.

    The memory is the agent's state. Zeros stand for the start of an episode.
    """

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent, self.policy = agent, agent.policy
        space = self.space = agent.policy.action_space
        self.first_obs = torch.tensor(offsets(agent.policy.observation_space))
        self.first_action = torch.tensor(offsets(space)).view(space.shape or ())
        if isinstance(space, spaces.Box):
            self.low, self.high = (torch.tensor(x.astype(float)) for x in (space.low, space.high))
            self.dtype = torch.from_numpy(space.low.copy()).dtype

    def forward(self, observation: Tensor, reward: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        begun = memory[:, :1] > 0
        memory = memory.where(begun, self.agent.initial_state(memory.shape[0], memory.device))
        last_cost = (-reward).where(begun[:, 0], 0)
        action, memory, _ = self.agent.step(observation - self.first_obs, last_cost, memory)
        action = action.reshape(-1, *(self.space.shape or ())) + self.first_action
        if isinstance(self.space, spaces.Box):
            action = action if self.dtype.is_floating_point else action.round()
            action = action.double().clamp(self.low, self.high).to(self.dtype)
        return action, memory


def exported(agent: Agent) -> bytes:
    """The content of a .pt2 file."""
    columns, batch = len(categories(agent.policy.observation_space)), torch.export.Dim("episodes")
    rewards = torch.zeros(3, dtype=torch.float64)
    large = max(map(abs, offsets(agent.policy.observation_space))) > 2**23  # for float32
    obs = torch.zeros(3, columns, dtype=torch.float64 if large else torch.float32)
    example = (
        obs + torch.tensor(offsets(agent.policy.observation_space)),
        rewards,
        rewards.new_zeros(3, STATE_SIZE),
    )
    program = _Program(agent).eval().requires_grad_(False)
    graph = torch.export.export(program, example, dynamic_shapes=[{0: batch}] * 3)
    for node in graph.graph.nodes:  # they hold this machine's paths
        node.meta.pop("stack_trace", None)
    torch.export.save(graph, buffer := io.BytesIO())
    return buffer.getvalue()
