"""What the trainer asks of a learner."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import nn

from riskrl.agent import Agent, Plan
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.rollout import Episodes


@dataclass(frozen=True)
class Update:
    episodes: Episodes  # those learnt from
    env_steps: int  # of these and any others
    metrics: dict[str, float]


class Learner(nn.Module, ABC):
    """Collects its own data. All that a resume needs is in parameters and buffers.

    A subclass takes its settings as keyword arguments after `problem` and `policy`.
    """

    def __init__(self, problem: Problem, policy: Policy) -> None:
        super().__init__()
        self.problem, self.policy = problem, policy

    @abstractmethod
    def default_steps(self) -> int:
        """The env steps to train for, unless the user says."""

    @abstractmethod
    def step(self, done: int, steps: int) -> Update:
        """Collect and learn once, `done` env steps into a run of `steps`."""

    def agent(self) -> Agent:
        """The policy as it stands, without playing any episodes."""
        return Agent(self.policy, Plan(), self.problem.discount)

    @abstractmethod
    def finish(self, steps: int) -> tuple[Agent, int]:
        """Settle how the policy is played after a run of `steps`. Also returns the steps taken."""
