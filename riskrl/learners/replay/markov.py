"""What the two critics of nested risk have in common."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from riskrl.data.replay import ReplayBuffer, Transitions
from riskrl.envs.base import draw_noise
from riskrl.learners.replay.improvement import Improver
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.influence import tail_share


class MarkovCritic(nn.Module, ABC):
    """Learns V(s) = risk(cost + discount V(s')) for the actor's greedy policy."""

    method: str  # how `estimate` gets its figure
    exploring: float  # the share of the env steps that whole episodes take

    def __init__(self, problem: Problem, policy: Policy) -> None:
        super().__init__()
        self.problem, self._policy = problem, (policy,)  # in a tuple, it is not stored twice
        self.tail_share = tail_share(problem.risk)

    @abstractmethod
    def default_steps(self) -> int: ...

    @abstractmethod
    def round_steps(self, steps: int) -> float:
        """The env steps for each round of learning, in a run of `steps`."""

    @abstractmethod
    def values(self, features: Tensor, actor: Improver) -> Tensor: ...

    @abstractmethod
    def learn(
        self, buffer: ReplayBuffer, actor: Improver, progress: float, rate: float, size: float
    ) -> int:
        """One round for itself and the actor. Returns the env steps taken: about `size`, or 0."""

    def features(self, obs: Tensor, time: Tensor) -> Tensor:
        return self._policy[0].encoder(self._inputs(obs, time))

    def fit_inputs(self, steps: Transitions) -> None:
        self._policy[0].encoder.fit(self._inputs(steps.obs, steps.time))

    def _inputs(self, obs: Tensor, time: Tensor) -> Tensor:
        # No excess: the encoder ignores a column that has never varied, so the policy stays Markov
        # whatever it is told later.
        zeros = torch.zeros_like(time, dtype=torch.float64)
        return self._policy[0].inputs(obs, zeros if self.problem.endless else time, zeros, zeros)

    def starts(self, count: int) -> tuple[Tensor, Tensor]:
        """Fresh first states, and their time."""
        env, device = self.problem.env, self.problem.device
        state = env.reset(draw_noise(env, min(count, self.problem.width), device))
        return state, torch.zeros(len(state), dtype=torch.long, device=device)

    @torch.no_grad()
    def estimate(self, actor: Improver) -> dict[str, Any]:
        """The policy's nested value."""
        state, time = self.starts(4096)
        features = self.features(self.problem.env.observe(state), time)
        value = float(self.values(features, actor).mean())
        return {"risk": value, "interval": None, "method": self.method}
