"""Episodes from a log, and an agent's episodes as one."""

from dataclasses import replace

import numpy as np
import torch

from riskrl.checks import whole
from riskrl.collectors.source import EnvSource
from riskrl.data.batch import Batch
from riskrl.data.log import MOST_NUMBERS, REWARDS, Log, log_bytes
from riskrl.data.spaces import categories
from riskrl.envs.signals import MAIN
from riskrl.policies.actor import Actor
from riskrl.policies.agent import Agent
from riskrl.problem import Constraint, Problem
from riskrl.risk.moments import Mean

_USUAL_STEPS = 200_000


class LogSource(EnvSource):
    """Whoever is to play, it collects the log's next episodes, after the first `done`. It goes
    round in one shuffled order, since a log often runs from a poor policy to a good one."""

    def __init__(self, problem: Problem, done: int) -> None:
        super().__init__(problem)
        assert problem.log
        self.batch, self.done = problem.log.batch, done
        self.order = np.random.default_rng(0).permutation(len(self.batch.final_obs))

    def collect(self, actor: Actor, episodes: int) -> Batch:
        picks = self.order.take(range(self.done, self.done + episodes), mode="wrap")
        self.done += episodes
        return self.batch.picked(torch.from_numpy(picks), self.problem.horizon, self.problem.device)


def logged(problem: Problem, agent: Agent, episodes: int | None) -> bytes:
    """The content of an .npz file, with an array for each of the problem's named signals."""
    env, horizon = problem.env, problem.horizon
    main = MAIN if MAIN in env.cost_signals else problem.signal
    named = [name for name in dict.fromkeys(problem.signals) if name != MAIN]
    limits = tuple(Constraint(Mean(), 0, name) for name in named)
    size = horizon * (2 * len(categories(env.observation_space)) + agent.policy.head.size + 4)
    most = max(1, MOST_NUMBERS // 10 // size)  # collecting holds several copies
    count = episodes or min(most, -(_USUAL_STEPS // -horizon))
    count = whole("with a log, eval_episodes", count, 1, most)
    agent.policy.to(problem.device)
    batch = EnvSource(replace(problem, signal=main, constraints=limits)).collect(agent, count)
    limit = None if problem.endless else horizon
    return log_bytes(Log(batch, env.observation_space, env.action_space, limit), [REWARDS, *named])
