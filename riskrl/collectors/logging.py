"""An agent's episodes, step by step, as a log."""

from dataclasses import replace

from riskrl.checks import whole
from riskrl.collectors.source import EnvSource
from riskrl.data.log import MOST_NUMBERS, REWARDS, Log, log_bytes
from riskrl.data.spaces import categories
from riskrl.envs.signals import MAIN
from riskrl.policies.agent import Agent
from riskrl.problem import Constraint, Problem
from riskrl.risk.moments import Mean

_USUAL_STEPS = 200_000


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
