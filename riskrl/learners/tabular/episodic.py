"""Plan backwards on the counts so far, play by that plan, and repeat."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from riskrl.checks import number
from riskrl.collectors.source import EnvSource
from riskrl.envs.counts import Steps
from riskrl.envs.fitted import FittedModel
from riskrl.evaluation.baselines import RANDOM, baselines_of
from riskrl.learners.regret import RegretLearner, least_at_random
from riskrl.learners.tabular.world import World
from riskrl.policies.agent import Agent
from riskrl.policies.policy import Policy
from riskrl.problem import Problem

_EPISODES, _MOST_STEPS = 10_000, 1_000_000  # of a default run
_MOST_TIMES = 20  # that are counted apart by default; more would take too long to learn
_WELL_TRIED = 200  # visits, after which luck explains little
_GROWTH = 0.001  # of the episodes so far, for each step of the horizon: so many share one plan
_MOST_GROWTH = 0.03


class Evidence(NamedTuple):
    """About each pair at one time, or for all tallies on a first axis."""

    counts: np.ndarray  # [R, S, A, K]
    model: np.ndarray  # their shares; anything for a pair never tried
    radius: np.ndarray  # [R, S, A] how wrong the model may be; infinite for a pair never tried


class Episodic(RegretLearner):
    """A subclass writes `backup`. `scale` multiplies the radius; at 1, with a chance of 1 - `miss`,
    no plan is ever more pessimistic than the truth. `pooled` counts serve all times at once."""

    objectives = ("nested",)
    needs: ClassVar[tuple[str, ...]] = ("discrete actions", "discrete states")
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
        pooled: bool | None = None,
        replicas: int = 1,
    ) -> None:
        super().__init__(problem, policy, replicas)
        self.scale = number(
            "learner.scale", self.usual_scale if scale is None else scale, "[0, inf)"
        )
        self.miss = number("learner.miss", miss, "(0, 1)")
        if pooled not in (None, True, False):
            raise ValueError(f"learner.pooled must be true or false, got {pooled!r}")
        self.pooled = problem.endless or (
            problem.horizon > _MOST_TIMES if pooled is None else pooled
        )
        # A task's last step hides where it would have led, so it has a tally of its own.
        times = np.arange(problem.horizon)
        self.tally = ((times == times[-1]) & (not problem.endless)) * 1 if self.pooled else times
        self.world = World(problem, (self.tally[-1] + 1, self.replicas))
        self.has_regret = self.world.truth is not None
        self.arrays["episodes"] = np.zeros(1)

    @abstractmethod
    def backup(
        self, time: int, later: np.ndarray, evidence: Evidence, rng: np.random.Generator
    ) -> np.ndarray:
        """[R, S + 1] values of the next step -> [R, S, A] values to act on."""

    def plan(self, evidence: Evidence, rng: np.random.Generator) -> np.ndarray:
        """[H, R, S, A]"""
        world = self.world
        values = np.empty((world.horizon, *evidence.radius.shape[1:]))
        later = np.zeros((self.replicas, world.states + 1))
        for time in reversed(range(world.horizon)):
            known = Evidence(*(x[self.tally[time]] for x in evidence))
            values[time] = self.backup(time, later, known, rng)
            later[:, :-1] = values[time].min(-1)
        return values

    def default_steps(self) -> int:
        source, count = EnvSource(self.problem), 16
        source.play(baselines_of(self.problem.env)[RANDOM], count)
        return min(_MOST_STEPS, _EPISODES * source.env_steps // count)

    def play(self, count: int, steps: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        world, taken = self.world, 0
        totals: list[np.ndarray] = []
        events = 2 * world.states * world.actions * steps / self.miss
        width = self.scale * math.sqrt(world.states * math.log(events) / 2)
        policies, repeats, growth = [], [], min(_MOST_GROWTH, _GROWTH * self.problem.horizon)
        while taken < count * self.replicas:
            with np.errstate(all="ignore"):
                values = self.plan(self._evidence(width), rng)
            if self.problem.endless:  # every step is like the first
                values = np.broadcast_to(values[0], values.shape)
            room = math.ceil((count - taken / self.replicas) / int(world.longest))
            policy = least_at_random(values, rng)
            policies.append(policy[np.arange(len(self.tally)) % len(policy)])
            repeats.append(min(room, 1 + int(growth * self.arrays["episodes"][0])))
            costs, length = self._follow(policies[-1], repeats[-1])
            totals.append(costs)
            taken += length
            if len(policies) * policies[0].size > 200_000 or taken >= count * self.replicas:
                if world.truth:  # many policies at once cost little more than one
                    regret = world.truth.regret(np.concatenate(policies, 1).swapaxes(0, 1))
                    self.arrays["regret"] += repeats @ regret.reshape(-1, self.replicas)
                policies, repeats = [], []
        return np.concatenate(totals), taken // self.replicas

    def fitted_model(self) -> FittedModel:
        return self.world.fitted_model()

    def recommended(self) -> tuple[torch.Tensor, np.ndarray]:
        """The plan without optimism, among actions tried often enough not to be merely lucky."""
        world, later, actions = self.world, np.zeros(self.world.states + 1), []
        world.update_ranges()
        tallies = self._counts()[:, 0]
        for time in reversed(range(world.horizon)):
            visits = (counts := tallies[self.tally[time]]).sum(-1)
            values = world.risk(world.ahead(later), _shares(counts, visits))
            known = visits > np.minimum(0.05 * visits.max(-1, keepdims=True), _WELL_TRIED)
            values = np.where(known, values, world.ceiling[time])
            later[:-1] = values.min(-1)
            actions.append(values.argmin(-1))
        return world.index.rows, np.array(actions[-1:] if self.problem.endless else actions[::-1])

    def start_from(self, agent: Agent, state: dict[str, Any], env_steps: int) -> None:
        """Formats 1 and 2 counted the outcomes that the env's table lists, for each time."""
        stored = state["_extra_state"]
        self.arrays["regret"][:] = stored["regret"].numpy()
        self.arrays["episodes"][:] = env_steps // self.problem.horizon
        counts, table = stored["counts"].numpy(), self.problem.table
        time, replica, *place = found = counts.nonzero()
        outcomes = (x.numpy()[tuple(place)] for x in (table.successor, table.cost))
        steps = Steps(place[0], place[1], *outcomes)
        self.world.counts.add(steps, (self.tally[time], replica), counts[found])
        self.world.starts += self.world.starts.new_tensor(counts[0].sum((0, 2, 3)))
        self.world.longest.fill_(int(time.max()) + 1)

    def _counts(self) -> np.ndarray:
        """[tallies, R, S, A, K]. Pooled, the last step also learns from the earlier ones."""
        tallies = self.world.counts.tallies
        return tallies.cumsum(0) if self.pooled else tallies

    def _evidence(self, width: float) -> Evidence:
        self.world.update_ranges()
        counts = self._counts()
        visits = counts.sum(-1)
        model, radius = _shares(counts, visits), width / np.sqrt(visits)
        # Without a floor, a few unlucky outcomes would rule an action out for good.
        errors, outcomes = self.least_radius
        variance = errors and (1 - np.einsum("...k,...k", model, model)) / 2
        floor = errors * np.sqrt(variance / visits) + outcomes / visits
        radius = np.maximum(radius, min(1, self.scale / self.usual_scale) * floor)
        return Evidence(counts, model, np.where(visits > 0, radius, np.inf))

    def _follow(self, policy: np.ndarray, episodes: int) -> tuple[np.ndarray, int]:
        """Each replica plays its [H, R, S] policy. Returns the episodes' costs and the steps."""
        replicas = self.replicas
        batch, steps = self.world.play(
            lambda time, episode, state: policy[time, episode % replicas, state],
            episodes * replicas,
        )
        time, episode = batch.time.cpu().numpy(), batch.episode.cpu().numpy()
        self.world.counts.add(steps, (self.tally[time], episode % replicas))
        self.arrays["episodes"] += episodes
        return batch.totals(self.problem.discount)[0].cpu().numpy(), len(batch)


def _shares(counts: np.ndarray, visits: np.ndarray) -> np.ndarray:
    visits = visits[..., None]
    return np.where(visits > 0, counts / np.maximum(visits, 1), 1 / counts.shape[-1])
