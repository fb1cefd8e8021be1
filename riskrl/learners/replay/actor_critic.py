"""An actor and a critic for nested risk."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from riskrl.checks import number, unknown
from riskrl.data.batch import Batch
from riskrl.data.replay import ReplayBuffer, Transitions, first_obs
from riskrl.data.spaces import categories
from riskrl.learners.base import Learner, Unfit
from riskrl.learners.batches import BatchSize, centred
from riskrl.learners.optim import stepper_for
from riskrl.learners.replay.branching import Branching
from riskrl.learners.replay.improvement import Improver, NoisyGreedy
from riskrl.learners.replay.one_transition import OneTransition
from riskrl.learners.soap import Soap
from riskrl.policies.actor import Actor
from riskrl.policies.policy import Policy
from riskrl.problem import Problem

_CRITICS: dict[str, type[Branching | OneTransition]] = {
    "branching": Branching,
    "one_transition": OneTransition,
}
_UPDATES = 100


class ActorCritic(Learner):
    """A critic of V(s) = risk(cost + discount V(s')), and an actor. The default for nested risk.

    `critic` is "branching" where the env can restart from a state, and else "one_transition".
    """

    objectives, offline = ("nested",), True
    measures = "monotone and cash-additive"

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        *,
        rate: float = 0.003,
        critic: str | None = None,
        optimizer: Any = None,
    ) -> None:
        super().__init__(problem, policy)
        self.rate = number("learner.rate", rate, "(0, inf)")
        branches = problem.env.branches and not problem.log
        kind = critic or ("branching" if branches else "one_transition")
        if kind not in _CRITICS:
            raise unknown("learner.critic", kind, _CRITICS)
        if kind == "branching" and not branches:
            source = "a log" if problem.log else problem.env
            raise Unfit(f"cannot branch, since {source} cannot restart from a state")
        self.size = BatchSize(problem, policy.size)
        self.branching, stepper = kind == "branching", stepper_for(optimizer, Soap)
        self.critic = _CRITICS[kind](problem, policy, stepper)
        self.buffer = ReplayBuffer(self.critic.capacity, problem.device)
        self.actor = Improver(policy, stepper, bool(problem.log))

    def default_steps(self) -> int:
        return self.critic.default_steps()

    @property
    def _update_steps(self) -> float:
        return max(self.steps / _UPDATES, min(1000, self.steps / 4))

    def behaviour(self, progress: float) -> tuple[Actor, int]:
        exploring = self.critic.exploring * self._update_steps
        count = self.size.batch(exploring, 0, self.steps_left(progress))
        contexts = torch.zeros(count, self.policy.context_size, device=self.problem.device).double()
        return NoisyGreedy(self.policy, contexts, self.problem.discount, progress, count), count

    def update(self, batch: Batch, progress: float) -> dict[str, float]:
        critic, size = self.critic, self.critic.round_steps(self.steps)
        self.size.observe(batch := centred(batch, self.policy, self.problem, first=progress == 0))
        steps = Transitions.of(batch, self.problem.discount, with_state=self.branching)
        self.buffer.add(steps)
        critic.observe(batch, steps, settled=progress >= 0.1)

        rounds = max(1, round(min(self._update_steps, len(batch) / critic.exploring) / size))
        self.simulated_steps, rate = 0, self.rate * (1 - progress)
        for _ in range(rounds):
            if self.simulated_steps < rounds * size:  # rare outcomes make a round larger
                self.simulated_steps += critic.learn(self.buffer, self.actor, progress, rate, size)
        return {"critic/nested_value": self._first_value(batch.obs[batch.starts])}

    def estimates(self) -> tuple[list[float], None]:
        return [self._first_value(first_obs(Transitions(*self.buffer.columns)))], None

    @torch.no_grad()
    def _first_value(self, obs: Tensor) -> float:
        first = self.critic.features(obs, obs.new_zeros(len(obs), dtype=torch.long))
        value = self.critic.values(first, self.actor).mean().item()
        return value + self.critic.offset.total(self.problem.discount)

    def findings(self) -> dict[str, Any]:
        return {"nested": partial(self.critic.estimate, self.actor, float(self.size.length))}

    @torch.no_grad()
    def curves(self) -> dict[str, Any]:
        """The policy and its value over the stored states, if they have one or two dimensions."""
        problem = self.problem
        kinds = categories(problem.env.observation_space)
        if len(kinds) > 2 or not len(self.buffer):
            return {}
        steps, axes = Transitions(*self.buffer.columns), []
        for column, kind in zip(steps.obs.T, kinds, strict=True):
            marks = torch.linspace(
                column.min().item(), column.max().item(), 61, device=problem.device
            )
            axes.append((marks.round() if kind or (column % 1 == 0).all() else marks).unique())
        points = torch.cartesian_prod(*axes).view(-1, len(axes))
        time = int(steps.time.median() * self.critic.timed)
        times = torch.full((len(points),), time, device=problem.device)
        features = self.critic.features(points, times)
        landscape = {
            "time": time if self.critic.timed else None,
            "axes": [axis.tolist() for axis in axes],
            "actions": self.actor.greedy(features).view(len(points), -1).T[:3].tolist(),
            "values": self.critic.values(features, self.actor).tolist(),
        }
        return {"landscape": landscape}
