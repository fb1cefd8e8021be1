"""What the trainer asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gymnasium import spaces
from torch import nn

from riskrl.collectors.source import EnvSource
from riskrl.data.batch import Batch, Totals
from riskrl.data.spaces import whole_ranges
from riskrl.envs.builtin.arms import ArmsEnv
from riskrl.envs.finite import FiniteEnv
from riskrl.envs.fitted import FittedModel
from riskrl.policies.actor import Actor, Plan
from riskrl.policies.agent import Agent
from riskrl.policies.policy import Body, Policy
from riskrl.problem import Problem
from riskrl.risk.base import Risk


class Unfit(ValueError):
    """The learner cannot take on this problem, though another may."""


@dataclass(frozen=True)
class Update:
    played: Totals  # the episodes that were learnt from
    env_steps: int  # of these and any simulated besides
    metrics: dict[str, float]


@dataclass(frozen=True)
class Candidate:
    """A trained policy and ways to play it, the most promising first. Trial episodes choose."""

    name: str
    policy: Policy
    plans: list[Plan]
    other_budgets: list[float] = field(default_factory=list)  # that may serve other tails


NEUTRAL = "risk-neutral"  # the name of a candidate that was trained for the mean


# What a learner may ask of a problem, by the words that messages and `riskrl list` use.
NEEDS: dict[str, Callable[[Problem], bool]] = {
    "discrete actions": lambda problem: isinstance(problem.env.action_space, spaces.Discrete),
    "discrete states": lambda problem: bool(
        whole_ranges(problem.env.observation_space) or isinstance(problem.env.source, FiniteEnv)
    ),
    "a differentiable env": lambda problem: problem.env.differentiable,
    "arms": lambda problem: isinstance(problem.env.source, ArmsEnv),
    "no discount": lambda problem: problem.discount == 1,
    "a discount and no end": lambda problem: problem.discount < 1 and problem.endless,
}


def policy_for(problem: Problem, head: str, body: Body) -> Policy:
    """With the memory that the problem's measures need."""
    env, signals = problem.env, [problem.signals[i] for i in problem.remembered]
    levels = max(1, len(problem.constraints))
    return Policy(env.observation_space, env.action_space, head, body, signals, levels)


class BaseLearner(nn.Module, ABC):
    """All that a resume needs is in its `state_dict`.

    A subclass takes its settings as keyword arguments after `problem` and `policy`. `progress`
    is the share of the run's `steps` that is done.
    """

    objectives: ClassVar[tuple[str, ...]] = ("static",)
    constrained: ClassVar[bool] = False  # whether it takes constraints
    offline: ClassVar[bool] = False  # whether it can learn from a log
    needs: ClassVar[tuple[str, ...]] = ()  # keys of NEEDS
    measures: ClassVar[str] = "any"  # those that it `takes`, in words
    batched: ClassVar[bool] = False  # whether each batch must show the tail by itself

    @classmethod
    def takes(cls, risk: Risk) -> bool:
        return True

    def __init__(self, problem: Problem, policy: Policy) -> None:
        super().__init__()
        self.problem, self.policy = problem, policy
        self.steps = 0  # of the whole run; set before the first update
        for need in self.needs:
            if not NEEDS[need](problem):
                raise Unfit(f"needs {need}, unlike this run on {problem.env}")
        if not self.takes(problem.risk):
            raise Unfit(f"takes only measures that are {self.measures}, unlike {problem.risk}")
        if problem.log and not self.offline:
            raise Unfit("cannot learn from a log")
        if problem.constraints and not self.constrained:
            raise Unfit("takes no constraint")
        if problem.objective not in self.objectives and not problem.either_objective:
            raise Unfit(f"needs objective={self.objectives[0]} for {problem.risk}")

    @abstractmethod
    def default_steps(self) -> int:
        """The env steps to train for, unless the user says."""

    def steps_left(self, progress: float) -> int:
        return self.steps - round(progress * self.steps)

    def agent(self) -> Agent:
        """The policy as it stands, without playing any episodes."""
        return Agent(self.policy, Plan(), self.problem.discount)

    def candidates(self) -> list[Candidate]:
        agent = self.agent()
        return [Candidate("trained", agent.policy, [agent.plan])]

    def trial_steps(self) -> float:
        """How many env steps the choice among the candidates is worth."""
        return 0

    def findings(self) -> dict[str, Any]:
        """Entries of result.json that only the learner knows."""
        return {}

    def estimates(self) -> tuple[list[float], float | None]:
        """Of an `offline` learner: its policy's risk under each measure, and its mean if known."""
        raise NotImplementedError

    def curves(self) -> dict[str, Any]:
        """Data for plots of its own."""
        return {}

    def fitted_model(self) -> FittedModel:
        """Of the steps that it has taken."""
        raise ValueError(
            f"{type(self).__name__} keeps no counts; fit the model to a tabular learner's run, or "
            "to a log from `riskrl evaluate RUN log=FILE.npz`"
        )

    def start_from(self, agent: Agent, state: dict[str, Any], env_steps: int) -> None:
        """Take over from a checkpoint of an earlier format: its policy, and what else fits."""
        own = self.state_dict()
        self.load_state_dict({key: state[key] for key in own.keys() & state.keys()}, strict=False)


class Learner(BaseLearner):
    """Learns from the episodes that the trainer collects with its `behaviour`."""

    simulated_steps = 0  # that the last update took from a simulator

    @abstractmethod
    def behaviour(self, progress: float) -> tuple[Actor, int]:
        """Who plays the next batch, and for how many episodes."""

    @abstractmethod
    def update(self, batch: Batch, progress: float) -> dict[str, float]:
        """Learn from the batch. Returns metrics."""


class SimulatorLearner(BaseLearner):
    """Runs the env's dynamics itself: to differentiate them, or as replicas side by side."""

    @abstractmethod
    def simulate(self, source: EnvSource, progress: float) -> Update:
        """Play and learn once."""


def iterate(learner: BaseLearner, source: EnvSource, env_steps: int) -> Update:
    """One update of any learner, `env_steps` into its run."""
    progress = env_steps / learner.steps
    if isinstance(learner, SimulatorLearner):
        return learner.simulate(source, progress)
    assert isinstance(learner, Learner)
    problem, batch = learner.problem, source.collect(*learner.behaviour(progress))
    metrics = learner.update(batch, progress)
    cut = int(batch.truncated.sum()) * problem.cuts
    played = Totals(batch.totals(problem.discount), len(batch), cut)
    return Update(played, len(batch) + learner.simulated_steps, metrics)
