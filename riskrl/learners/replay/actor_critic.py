"""An actor and a critic for nested risk."""

from typing import Any

import torch

from riskrl.agent import Plan
from riskrl.checks import number, unknown
from riskrl.learners.base import Learner, Outcome, Unfit, Update
from riskrl.learners.batches import BatchSize
from riskrl.learners.replay.actor import Actor
from riskrl.learners.replay.branching import Branching
from riskrl.learners.replay.markov import MarkovCritic
from riskrl.learners.replay.memory import Memory, transitions
from riskrl.learners.replay.one_transition import OneTransition
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.rollout import collect
from riskrl.spaces import categories

_CRITICS: dict[str, type[MarkovCritic]] = {"branching": Branching, "one_transition": OneTransition}
_UPDATES = 100


class ActorCritic(Learner):
    """A critic of V(s) = risk(cost + discount V(s')), and an actor. The default for nested risk.

    `critic` is "branching" where the env can restart from a state, and else "one_transition".
    """

    objectives = ("nested",)
    measures = "monotone and cash-additive"

    def __init__(
        self, problem: Problem, policy: Policy, *, rate: float = 0.003, critic: str | None = None
    ) -> None:
        super().__init__(problem, policy)
        self.rate = number("learner.rate", rate, "(0, inf)")
        kind = critic or ("branching" if problem.env.branches else "one_transition")
        if kind not in _CRITICS:
            raise unknown("learner.critic", kind, _CRITICS)
        if kind == "branching" and not problem.env.branches:
            raise Unfit(f"cannot branch, since {problem.env} cannot restart from a state")
        self.size = BatchSize(problem, policy.encoder.size)
        self.memory = Memory(50_000 if kind == "branching" else 400_000, problem.device)
        self.critic = _CRITICS[kind](problem, policy)
        self.actor = Actor(policy)

    def default_steps(self) -> int:
        return self.critic.default_steps()

    def step(self, done: int, steps: int) -> Update:
        problem, policy, progress = self.problem, self.policy, done / steps
        share, size = max(steps / _UPDATES, min(1000, steps / 4)), self.critic.round_steps(steps)
        exploring = self.critic.exploring * share
        count = self.size.batch(exploring, 0, steps - done)
        act = self.actor.explorer(policy, count, progress)
        episodes, batch = collect(problem, policy, Plan().draw(count, problem.device), act)
        self.size.observe(episodes)
        seen = transitions(problem, batch, policy.head.action(batch.sample))
        self.memory.add(seen)
        if progress < 0.1:
            self.critic.fit_inputs(seen)

        env_steps, rate = episodes.env_steps, self.rate * (1 - progress)
        for _ in range(max(1, round(share / size * min(1, episodes.env_steps / exploring)))):
            env_steps += self.critic.learn(self.memory, self.actor, progress, rate, size)
        with torch.no_grad():
            first = self.critic.features(batch.state[:count], batch.time[:count])
            value = self.critic.values(first[batch.time[:count] == 0], self.actor).mean().item()
        return Update(episodes, env_steps, {"critic/nested_value": value})

    def finish(self, steps: int) -> Outcome:
        estimate = self.critic.estimate(self.actor)
        return Outcome(self.agent(), 0, {"nested": estimate}, self._landscape())

    @torch.no_grad()
    def _landscape(self) -> dict[str, Any]:
        """The policy and its value over the states seen, if they have one or two dimensions."""
        problem, seen = self.problem, self.memory.stored
        kinds = categories(problem.env.observation_space)
        if len(kinds) > 2:
            return {}
        axes = []
        for column, kind in zip(problem.env.observe(seen.state).T.float(), kinds, strict=True):
            marks = torch.linspace(
                column.min().item(), column.max().item(), 61, device=problem.device
            )
            axes.append((marks.round() if kind or (column % 1 == 0).all() else marks).unique())
        points = torch.cartesian_prod(*axes).view(-1, len(axes))
        time = 0 if problem.endless else int(seen.time.median())
        times = torch.full((len(points),), time, device=problem.device)
        features = self.policy.encoder(self.critic.inputs(points, times))
        landscape = {
            "time": None if problem.endless else time,
            "axes": [axis.tolist() for axis in axes],
            "actions": self.actor.greedy(features).view(len(points), -1).T[:3].tolist(),
            "values": self.critic.values(features, self.actor).tolist(),
        }
        return {"landscape": landscape}
