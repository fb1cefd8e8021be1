"""Plan backwards on the counts so far, play one episode, and repeat."""

import math
from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from riskrl.checks import number
from riskrl.envs.table import END
from riskrl.learners.regret import RegretLearner, least_at_random
from riskrl.learners.tabular.world import World
from riskrl.policies.policy import Policy
from riskrl.problem import Problem


class Evidence(NamedTuple):
    """About each pair at one time, or at all times on a first axis."""

    counts: np.ndarray  # [R, S, A, K]
    model: np.ndarray  # their shares; anything for a pair never tried
    radius: np.ndarray  # [R, S, A] how wrong the model may be; infinite for a pair never tried


class Episodic(RegretLearner):
    """A subclass writes `backup`. `scale` multiplies the radius; at 1, with a chance of 1 - `miss`,
    no plan is ever more pessimistic than the truth."""

    objectives = ("nested",)
    needs: ClassVar[tuple[str, ...]] = ("discrete actions", "a finite env")
    measures = "monotone and cash-additive"
    usual_scale = 0.02
    # From the usual scale up, the radius spans at least so many standard errors and outcomes.
    least_radius = 1.0, 1.0

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        *,
        scale: float | None = None,
        miss: float = 0.05,
        replicas: int = 1,
    ) -> None:
        super().__init__(problem, policy, replicas)
        self.scale = number(
            "learner.scale", self.usual_scale if scale is None else scale, "[0, inf)"
        )
        self.miss = number("learner.miss", miss, "(0, 1)")
        self.world = world = World(problem, self.replicas * problem.horizon)
        self.arrays["counts"] = np.zeros((world.horizon, self.replicas, *world.cost.shape))

    @abstractmethod
    def backup(
        self, time: int, later: np.ndarray, evidence: Evidence, rng: np.random.Generator
    ) -> np.ndarray:
        """[R, S + 1] values of the next step -> [R, S, A] values to act on."""

    def plan(self, evidence: Evidence, rng: np.random.Generator) -> np.ndarray:
        """[H, R, S, A]"""
        values = np.empty(evidence.radius.shape)
        later = np.zeros((self.replicas, self.world.states + 1))
        for time in reversed(range(self.world.horizon)):
            values[time] = self.backup(time, later, Evidence(*(x[time] for x in evidence)), rng)
            later[:, :-1] = values[time].min(-1)
        return values

    def default_steps(self) -> int:
        return 10_000 * self.world.horizon

    def play(self, count: int, steps: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        world, counts = self.world, self.arrays["counts"]
        events = 2 * world.states * world.actions * steps / self.miss
        width = self.scale * math.sqrt(world.states * math.log(events) / 2)
        episodes, totals, policies = -(count // -world.horizon), [], []
        for episode in range(episodes):
            with np.errstate(all="ignore"):
                values = self.plan(self._evidence(width), rng)
            policies.append(least_at_random(values, rng))
            totals.append(self._episode(policies[-1], rng))
            if len(policies) * counts.size > 2_000_000 or episode == episodes - 1:
                regret = world.regret(np.concatenate(policies, 1).swapaxes(0, 1))
                self.arrays["regret"] += regret.reshape(-1, self.replicas).sum(0)
                policies = []
        return np.array(totals), episodes * world.horizon

    def recommended(self) -> tuple[torch.Tensor, np.ndarray]:
        """The plan without optimism, among actions tried often enough not to be merely lucky."""
        world, later, actions = self.world, np.zeros(self.world.states + 1), []
        for time, counts in reversed(list(enumerate(self.arrays["counts"][:, 0]))):
            visits = counts.sum(-1)
            values = world.apply(world.ahead(later), _shares(counts, visits))
            known = visits > 0.05 * visits.max(-1, keepdims=True)
            values = np.where(known, values, world.ceiling[time])
            later[:-1] = values.min(-1)
            actions.append(values.argmin(-1))
        return world.observations, np.array(actions[::-1])

    def _evidence(self, width: float) -> Evidence:
        counts = self.arrays["counts"]
        visits = counts.sum(-1)
        model, radius = _shares(counts, visits), width / np.sqrt(visits)
        # Without a floor, a few unlucky outcomes would rule an action out for good.
        errors, outcomes = self.least_radius
        variance = errors and (1 - np.einsum("...k,...k", model, model)) / 2
        floor = errors * np.sqrt(variance / visits) + outcomes / visits
        radius = np.maximum(radius, min(1, self.scale / self.usual_scale) * floor)
        return Evidence(counts, model, np.where(visits > 0, radius, np.inf))

    def _episode(self, policy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        world, totals = self.world, np.zeros(self.replicas)
        rows, state = np.arange(self.replicas), world.first((self.replicas,), rng)
        for time, actions in enumerate(policy):
            action = actions[rows, state]
            outcome = state, action, world.draw(state, action, rng)
            self.arrays["counts"][time][(rows, *outcome)] += 1
            totals[rows] += world.discount**time * world.cost[outcome]
            state = world.successor[outcome]
            if world.ends:
                rows, state = rows[state != END], state[state != END]
        return totals


def _shares(counts: np.ndarray, visits: np.ndarray) -> np.ndarray:
    visits = visits[..., None]
    return np.where(visits > 0, counts / np.maximum(visits, 1), 1 / counts.shape[-1])
