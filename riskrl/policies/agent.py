"""A trained policy with its memory, ready to play a Gymnasium env."""

import copy
import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from riskrl.config import nodes
from riskrl.data.spaces import pack, space_from_data, space_to_data, unpack
from riskrl.envs.signals import MAIN, read
from riskrl.policies.actor import Plan, PolicyActor
from riskrl.policies.lookup import CostLookup, Lookup
from riskrl.policies.policy import Body, Policy
from riskrl.precision import float32
from riskrl.risk.distortion import CVaR

_TABLES = "observations", "actions", "edges", "scales"  # of a policy that looks its action up


@dataclass(frozen=True)
class Menu:
    """Budgets that a CVaR policy was tried with, and quantiles of the total cost under each."""

    tail: float  # that of the run, whose budget is the first
    budgets: list[float]
    costs: list[list[float]]
    weights: list[dict[str, Tensor]] = field(default_factory=list)  # if the networks differ


class Agent(PolicyActor):
    """Takes and gives what the Gymnasium env does.

    Call `reset()` when an episode starts, then `act(observation, reward, info)` at each step.
    `folder` is the run's folder and `result` its result.json, if the run has finished.
    """

    def __init__(
        self, policy: Policy, plan: Plan, discount: float, menu: Menu | None = None
    ) -> None:
        super().__init__(policy, plan, discount)
        self.menu = menu
        self.folder: Path | None = None
        self.result: dict[str, Any] | None = None
        self._state: Tensor | None = None

    def reset(self) -> None:
        """Forget the time and the cost so far."""
        self._state = None

    @torch.inference_mode()
    @float32()
    def act(self, observation: Any, reward: Any = 0.0, info: Any = None) -> Any:
        """The next action. `reward` and `info` are those of the previous step, and are ignored at
        the first. `info` is needed if the agent's `signals` are in it."""
        obs = torch.from_numpy(pack(self.policy.observation_space, [observation]))
        state, costs = self._state, [0.0] * len(self.signals)
        if state is None:
            state = self.initial_state(1, obs.device)
        else:
            costs = self._costs(reward, info or {})
        action, self._state, _ = self.step(obs, state.new_tensor([costs]), state)
        return unpack(self.policy.action_space, action.numpy())[0]

    def _costs(self, reward: Any, info: Any) -> list[float]:
        try:
            costs = read(self.signals, reward, info)
        except ValueError:
            costs = [math.nan]
        if not all(map(math.isfinite, costs)):
            named = [x for x in self.signals if x != MAIN]
            raise ValueError(
                f"this agent needs a finite number for {', '.join(dict.fromkeys(named))} from each "
                "step; call act(observation, reward, info)"
                if named
                else f"the reward must be a finite number, got {reward}"
            )
        return costs

    def with_tail(self, tail: float) -> "Agent":
        """The run's best policy for CVaR at another tail. Needs a finished CVaR run of ppo."""
        risk = CVaR(tail)
        if self.menu is None:
            raise ValueError(
                "only a finished ppo run with risk=cvar, a tail below 1 and no constraint serves "
                "other tails; train a new run for this one"
            )
        best = 0 if math.isclose(tail, self.menu.tail) else int(risk(self.menu.costs).argmin())
        plan = replace(self.plan, contexts=[[self.menu.budgets[best], 0.0]])
        policy = copy.deepcopy(self.policy)
        if self.menu.weights:
            policy.load_state_dict(self.menu.weights[best])
        return Agent(policy, plan, self.discount, self.menu)

    def to_data(self) -> dict[str, Any]:
        """Tensors and plain values only."""
        policy = self.policy
        return {
            "observations": space_to_data(policy.observation_space),
            "actions": space_to_data(policy.action_space),
            "head": policy.head_name,
            "body": nodes.describe(policy.body),
            "memory": [list(policy.signals), policy.levels],
            "weights": policy.weights(),
            "plan": asdict(self.plan),
            "discount": self.discount,
            "menu": self.menu and vars(self.menu),
        }

    @classmethod
    @float32()
    def from_data(cls, data: dict[str, Any], body: Body | None = None) -> "Agent":
        """An agent on the CPU. `body` stands in for a stored one that has no importable name."""
        spaces = space_from_data(data["observations"]), space_from_data(data["actions"])
        body, weights = body or build_body(data["body"]), data["weights"]
        with torch.random.fork_rng(devices=[]):
            policy = Policy(*spaces, data["head"], body, *data.get("memory", ()))
            if parts := [weights[name] for name in _TABLES if name in weights]:
                policy = (CostLookup if "edges" in weights else Lookup)(policy, *parts)
        if "encoder.waves" in weights:
            policy.encoder.flatten_waves()
        policy.load_state_dict(policy.state_dict() | weights)  # formats 1 and 2 hold fewer
        return cls(
            policy, Plan(**data["plan"]), data["discount"], data["menu"] and Menu(**data["menu"])
        )


def build_body(node: nodes.Node) -> Body:
    return nodes.build("body", node | {"_partial_": True}, lambda t: issubclass(t, nn.Module))
