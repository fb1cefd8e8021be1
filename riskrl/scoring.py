"""The final policy's entries in result.json."""

from typing import Any

from torch import Tensor

from riskrl.agent import Agent
from riskrl.evaluation import estimate
from riskrl.problem import Problem
from riskrl.risk.moments import Mean
from riskrl.rollout import play


def default_episodes(problem: Problem, length: float) -> int:
    """As many as take a few seconds, given their mean length."""
    if problem.env.branches:
        return int(min(200_000, max(2_000, 2_000_000 / length)))
    return int(min(10_000, max(100, 150_000 / length)))


def score(
    problem: Problem, agent: Agent, count: int | None, length: float
) -> tuple[dict[str, Any], Tensor]:
    """Play `count` fresh episodes. Returns the scores and the episodes' costs."""
    count = count or default_episodes(problem, length)
    contexts = agent.plan.draw(count, problem.device)
    episodes = play(problem, agent.policy, contexts, agent.plan.greedy)
    risk, mean = estimate(problem.risk, episodes.totals), estimate(Mean(), episodes.totals)
    notes = []
    if risk.thin:
        notes.append(
            f"The risk rests on about {risk.count:.0f} of the {count:,} episodes, too few to trust "
            "it or its interval. Raise eval_episodes."
        )
    if episodes.cut:
        notes.append(
            f"{episodes.cut:,} of the {count:,} episodes were cut at {problem.horizon:,} steps, so "
            "their later costs are missing. Raise env.max_steps to count more."
        )
    result = {
        "env": str(problem.env),
        "measure": str(problem.risk),
        "risk": risk.value,
        "interval": risk.interval,
        "mean": mean.value,
        "mean_interval": mean.interval,
        "optimum": None,
        "episodes": count,
        "cut_episodes": episodes.cut,
        "notes": notes,
    }
    return result, episodes.totals
