"""What the two critics of nested risk have in common."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from riskrl.data.batch import Batch
from riskrl.data.replay import ReplayBuffer, Transitions, replay_rows
from riskrl.evaluation.bounds.estimates import estimate
from riskrl.evaluation.final import NO_VALUE
from riskrl.learners.replay.improvement import Improver
from riskrl.policies.offset import Offset
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.influence import tail_share
from riskrl.risk.moments import Mean

_LEAST_TIMED = 3  # episodes of a batch that end at the latest time, if that is the env's own limit
_REMAINDER = 0.25  # of a first-order correction: the allowance for the higher orders
_WIDEST = 0.5  # of an interval that is still called a value, relative to the value or the costs


class MarkovCritic(nn.Module, ABC):
    """Learns V(s) = risk(cost + discount V(s')) for the actor's greedy policy."""

    timed: Tensor  # whether the policy sees the time
    longest: Tensor  # of the episodes so far
    method: str  # how `estimate` gets its figure
    exploring: float  # the share of the env steps that whole episodes take
    most_rows: int  # of the replay buffer

    def __init__(self, problem: Problem, policy: Policy) -> None:
        super().__init__()
        self.problem, self._policy = problem, (policy,)  # in a tuple, it is not stored twice
        spaces = policy.observation_space, policy.observation_space, policy.action_space
        self.capacity = replay_rows(*spaces, rows=self.most_rows)
        self.tail_share = tail_share(problem.risk)
        self.register_buffer("timed", torch.tensor(not problem.endless))
        self.register_buffer("longest", torch.tensor(0))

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

    @abstractmethod
    def estimate(self, actor: Improver, length: float) -> dict[str, Any]:
        """The policy's nested value, as entries of result.json. Episodes have about that length."""

    @property
    def offset(self) -> Offset:
        return self._policy[0].offset

    def observe(self, batch: Batch, steps: Transitions, settled: bool) -> None:
        """An env may keep a time limit to itself. Its episodes then pile up at one last step."""
        self.longest.copy_(self.longest.maximum(batch.time.max()))
        self.timed |= (batch.time[batch.terminated] == self.longest).sum() >= _LEAST_TIMED
        self._policy[0].encoder.fit(self._inputs(steps.obs, steps.time), settled)

    def _inputs(self, obs: Tensor, time: Tensor) -> Tensor:
        # No excess: the encoder ignores a column that has never varied, so the policy stays Markov
        # whatever it is told later.
        zeros = time.new_zeros(len(time), 1, dtype=torch.float64)
        return self._policy[0].inputs(obs, time * self.timed, zeros, zeros)

    def _reported(
        self, first: Tensor, corrected: Tensor, doubt: float, costs: float
    ) -> dict[str, Any]:
        """From the critic's `first` values and their `corrected` ones, a path each. `doubt` is a
        known further error, and `costs` the usual size of an episode's."""
        found = estimate(Mean(), corrected)
        doubt += _REMAINDER * abs(found.value - float(first.mean()))
        low, high = (
            end + sign * doubt for end, sign in zip(found.interval(), (-1, 1), strict=True)
        )
        if not high - low <= _WIDEST * max(abs(found.value), costs):
            return NO_VALUE | {"method": "fresh episodes do not bear out the critic"}
        value, *ends = (
            x + self.offset.total(self.problem.discount) for x in (found.value, low, high)
        )
        return {"risk": value, "interval": ends, "method": self.method}
