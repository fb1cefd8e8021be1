"""What the trainer asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gymnasium import spaces
from torch import nn

from riskrl.agent import Agent, Plan
from riskrl.envs.arms import ArmsEnv
from riskrl.envs.base import Env
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.base import Risk
from riskrl.rollout import Episodes


class Unfit(ValueError):
    """The learner cannot take on this problem, though another may."""


@dataclass(frozen=True)
class Update:
    episodes: Episodes  # those learnt from
    env_steps: int  # of these and any others
    metrics: dict[str, float]


@dataclass(frozen=True)
class Outcome:
    agent: Agent
    env_steps: int = 0  # taken after training, to settle how the policy is played
    result: dict[str, Any] = field(default_factory=dict)  # what only the learner can report
    curves: dict[str, Any] = field(default_factory=dict)  # and data for plots of its own


# What a learner may ask of a problem, by the words that messages and `riskrl list` use.
NEEDS: dict[str, Callable[[Problem], bool]] = {
    "discrete actions": lambda problem: isinstance(problem.env.action_space, spaces.Discrete),
    "a finite env": lambda problem: type(problem.env.source).table is not Env.table,
    "a differentiable env": lambda problem: problem.env.differentiable,
    "arms": lambda problem: isinstance(problem.env.source, ArmsEnv),
    "no discount": lambda problem: problem.discount == 1,
    "a discount and no end": lambda problem: problem.discount < 1 and problem.endless,
}


class Learner(nn.Module, ABC):
    """Collects its own data. All that a resume needs is in its `state_dict`.

    A subclass takes its settings as keyword arguments after `problem` and `policy`.
    """

    objectives: ClassVar[tuple[str, ...]] = ("static",)
    constrained: ClassVar[bool] = False  # whether it takes a constraint
    needs: ClassVar[tuple[str, ...]] = ()  # keys of NEEDS
    measures: ClassVar[str] = "any"  # those that it `takes`, in words
    batched: ClassVar[bool] = False  # whether each batch must show the tail by itself

    @classmethod
    def takes(cls, risk: Risk) -> bool:
        return True

    def __init__(self, problem: Problem, policy: Policy) -> None:
        super().__init__()
        self.problem, self.policy = problem, policy
        for need in self.needs:
            if not NEEDS[need](problem):
                raise Unfit(f"needs {need}, unlike this run on {problem.env}")
        if not self.takes(problem.risk):
            raise Unfit(f"takes only measures that are {self.measures}, unlike {problem.risk}")
        if problem.constraint and not self.constrained:
            raise Unfit("takes no constraint")
        if problem.objective not in self.objectives and not problem.either_objective:
            raise Unfit(f"needs objective={self.objectives[0]} for {problem.risk}")

    @abstractmethod
    def default_steps(self) -> int:
        """The env steps to train for, unless the user says."""

    @abstractmethod
    def step(self, done: int, steps: int) -> Update:
        """Collect and learn once, `done` env steps into a run of `steps`."""

    def agent(self) -> Agent:
        """The policy as it stands, without playing any episodes."""
        return Agent(self.policy, Plan(), self.problem.discount)

    def finish(self, steps: int) -> Outcome:
        """Settle how the policy is played after a run of `steps`."""
        return Outcome(self.agent())
