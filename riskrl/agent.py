"""A trained policy with its memory, ready to play a Gymnasium env."""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from riskrl import recipes
from riskrl.policies.lookup import Lookup
from riskrl.policies.policy import CONTEXT_SIZE, Body, Policy
from riskrl.risk.distortion import CVaR
from riskrl.spaces import pack, space_from_data, space_to_data, unpack


@dataclass(frozen=True)
class Plan:
    """How a policy is played. Each episode draws one of `contexts`, with the chances `shares`."""

    contexts: list[list[float]] = field(default_factory=lambda: [[0.0] * CONTEXT_SIZE])
    shares: list[float] = field(default_factory=lambda: [1.0])
    greedy: bool = True

    def draw(self, count: int, device: torch.device) -> Tensor:
        contexts = torch.tensor(self.contexts, dtype=torch.float64, device=device)
        if len(contexts) == 1:
            return contexts.expand(count, -1)
        return contexts[torch.tensor(self.shares, device=device).multinomial(count, True)]


@dataclass(frozen=True)
class Menu:
    """Budgets that a CVaR policy was tried with, and quantiles of the total cost under each."""

    tail: float  # that of the run, whose budget is the first
    budgets: list[float]
    costs: list[list[float]]


class Agent:
    """Takes and gives what the Gymnasium env does.

    Call `reset()` when an episode starts, then `act(observation, reward)` at each step.
    `folder` is the run's folder and `result` its result.json, if the run has finished.
    """

    def __init__(
        self, policy: Policy, plan: Plan, discount: float, menu: Menu | None = None
    ) -> None:
        self.policy, self.plan, self.discount, self.menu = policy, plan, discount, menu
        self.folder: Path | None = None
        self.result: dict[str, Any] | None = None
        self._context: tuple[Tensor, ...] | None = None
        self._time, self._spent = 0, 0.0

    def reset(self) -> None:
        """Forget the time and the cost so far."""
        self._context, self._time, self._spent = None, 0, 0.0

    @torch.inference_mode()
    def act(self, observation: Any, reward: float = 0.0) -> Any:
        """The next action. `reward` is that of the previous step, and 0.0 at the first."""
        if not math.isfinite(reward):
            raise ValueError(f"the reward must be a finite number, got {reward}")
        seen = torch.from_numpy(pack(self.policy.observation_space, [observation]))
        if self._context is None:
            self._context = self.plan.draw(1, seen.device).unbind(1)
        else:
            self._spent -= float(reward) * self.discount ** (self._time - 1)
        policy, spent = self.policy, torch.from_numpy(np.array([self._spent]))
        inputs = policy.inputs(seen, self._time, spent, *self._context)
        action = policy.head.action(policy.choose(inputs, self.plan.greedy))
        self._time += 1
        return unpack(self.policy.action_space, action.numpy())[0]

    def with_tail(self, tail: float) -> "Agent":
        """The same network, played for CVaR at another tail. Needs a finished CVaR run of ppo."""
        risk = CVaR(tail)
        if self.menu is None:
            raise ValueError(
                "only a finished ppo run with risk=cvar, a tail below 1 and no constraint serves "
                "other tails; train a new run for this one"
            )
        best = 0 if math.isclose(tail, self.menu.tail) else int(risk(self.menu.costs).argmin())
        plan = replace(self.plan, contexts=[[self.menu.budgets[best], 0.0]])
        return Agent(self.policy, plan, self.discount, self.menu)

    def to_data(self) -> dict[str, Any]:
        """Tensors and plain values only."""
        policy = self.policy
        return {
            "observations": space_to_data(policy.observation_space),
            "actions": space_to_data(policy.action_space),
            "head": policy.head_name,
            "body": recipes.describe(policy.body),
            "weights": {name: value.cpu().clone() for name, value in policy.state_dict().items()},
            "plan": asdict(self.plan),
            "discount": self.discount,
            "menu": self.menu and vars(self.menu),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], body: Body | None = None) -> "Agent":
        """An agent on the CPU. `body` stands in for a stored one that has no importable name."""
        spaces = space_from_data(data["observations"]), space_from_data(data["actions"])
        body, weights = body or build_body(data["body"]), data["weights"]
        with torch.random.fork_rng(devices=[]):
            policy = (
                Lookup(*spaces, body, weights["observations"], weights["actions"])
                if "actions" in weights
                else Policy(*spaces, data["head"], body)
            )
        if "encoder.waves" in weights:
            policy.encoder.flatten_waves()
        policy.load_state_dict(data["weights"])
        return cls(
            policy, Plan(**data["plan"]), data["discount"], data["menu"] and Menu(**data["menu"])
        )


def build_body(recipe: recipes.Recipe) -> Body:
    return recipes.build("body", recipe | {"_partial_": True}, lambda t: issubclass(t, nn.Module))
