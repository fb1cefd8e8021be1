"""Scores of the total cost: sampled ones, and exact ones where they exist."""

from typing import Any

import numpy as np
from torch import Tensor

from riskrl.agent import Agent
from riskrl.bounds.scores import scored, verdict
from riskrl.envs.table import NotFinite, Unsolvable
from riskrl.evaluation import Estimate, estimate
from riskrl.problem import Problem
from riskrl.risk.base import Risk
from riskrl.risk.moments import Mean
from riskrl.rollout import Episodes, collect, play
from riskrl.solvers.distribution import Distribution
from riskrl.solvers.exact import distribution, optimum


def default_episodes(problem: Problem, length: float) -> int:
    """As many as take a few seconds, given their mean length."""
    if problem.env.branches:
        return int(min(200_000, max(2_000, 2_000_000 / length)))
    return int(min(20_000, max(100, 150_000 / length)))


def score(
    problem: Problem, agent: Agent, count: int, batch: int
) -> tuple[dict[str, Any], Tensor, list[float]]:
    """Play `count` fresh episodes; training played `batch` at a time, or 0 if that is no matter.

    Also returns their costs, and a sketch of the best known distribution.
    """
    contexts = agent.plan.draw(count, problem.device)
    episodes = play(problem, agent.policy, contexts, agent.plan.greedy)
    costs = episodes.totals
    risk, mean = estimate(problem.risk, costs), estimate(Mean(), costs)
    notes = _warnings(problem, agent, costs, risk, batch) + cut_notes(problem, episodes)

    law = None
    solved: dict[str, float | None] = {"optimum": None}
    try:
        law = _checked(distribution(problem, agent), mean, count)
        if problem.constraint is None and problem.objective == "static":
            best = optimum(problem)
            # A distribution that was rounded much is a worse guide than the fresh episodes.
            precise = law.error <= risk.error or _is_exact(law)
            reached = float(problem.risk(law.costs, law.weights)) if precise else risk.value
            gap = reached - best.optimum
            solved = {"optimum": best.optimum, "optimum_error": best.error, "gap": gap}
    except NotFinite:
        pass
    except Unsolvable as reason:
        if problem.objective == "static":
            notes.append(f"No gap to the optimum is shown: {reason}.")

    exact = law if law is not None and _is_exact(law) else None

    def reported(measure: Risk) -> dict[str, Any]:
        if exact is None:
            return scored(measure, costs, problem.support, independent=problem.env.independent)
        value = float(measure(exact.costs, exact.weights))
        sure = {"interval": [value, value], "guaranteed": True, "thin": False}
        return {"measure": str(measure), "risk": value, **sure}

    average = reported(Mean())
    result = {"env": str(problem.env), "objective": problem.objective, **reported(problem.risk)}
    result |= {"mean": average["risk"], "mean_interval": average["interval"]}
    if constraint := problem.constraint:
        result["constraint"] = verdict(reported(constraint.risk), constraint.limit)
    if periods := problem.env.independent:
        result["periods"] = periods
        notes.append(
            f"These scores are of the training period, and their intervals count its {periods:,} "
            "separate periods. `riskrl evaluate` scores the held-out one."
        )
    return (
        result
        | solved
        | {
            "exact": exact is not None,
            "sampled": {"risk": risk.value, "interval": list(risk.interval()), "mean": mean.value},
            "episodes": count,
            "cut_episodes": episodes.cut,
            "notes": notes,
        },
        costs,
        _sketch(exact.costs, exact.weights) if exact else _sketch(costs.cpu(), None),
    )


def cut_notes(problem: Problem, episodes: Episodes) -> list[str]:
    note = (
        f"{episodes.cut:,} of the {len(episodes.totals):,} episodes were cut at "
        f"{problem.horizon:,} steps, so their later costs are missing. See env.max_steps."
    )
    return [note] if episodes.cut else []


def _sketch(costs: Tensor, weights: Tensor | None) -> list[float]:
    """The means of 2,000 equally likely bins, ascending. They keep the mean, and most tails."""
    if weights is None:
        mass, moments = np.linspace(0, 1, len(costs) + 1), np.sort(costs.numpy()) / len(costs)
    else:
        mass, moments = np.append(0, weights.numpy().cumsum()), (weights * costs).numpy()
    totals = np.interp(np.linspace(0, 1, 2001), mass, np.append(0, moments.cumsum()))
    return (np.diff(totals) * 2000).tolist()


def _is_exact(law: Distribution) -> bool:
    return law.error <= 1e-9 * float(law.costs.abs() @ law.weights)


def _checked(law: Distribution, sampled: Estimate, count: int) -> Distribution:
    """A table that the env does not follow would give exact-looking, wrong figures."""
    mean = float(law.costs @ law.weights)
    error = max(sampled.error, float(((law.costs - mean).square() @ law.weights / count).sqrt()))
    rare = 10 * float(law.costs[-1] - law.costs[0]) / count  # a few rare episodes may do anything
    if abs(mean - sampled.value) > 6 * error + rare + law.error + 1e-5 * abs(mean):
        raise Unsolvable(
            f"the env's table gives this policy a mean of {mean:.5g}, but playing it gave "
            f"{sampled.value:.5g}"
        )
    return law


def _warnings(
    problem: Problem, agent: Agent, costs: Tensor, risk: Estimate, batch: int
) -> list[str]:
    notes, count, worst = [], len(costs), float(costs.max())
    if risk.thin:
        notes.append(
            f"The sampled risk rests on about {risk.count:.0f} of the {count:,} episodes, too few "
            "to trust it or its interval. Raise eval_episodes."
        )
    static = problem.objective == "static"
    if static and batch and (in_tail := batch * risk.count / count) < 1:
        notes.append(
            f"The tail is too thin for the batch: of its {batch:,} episodes, {in_tail:.2g} were in "
            "the tail on average. Raise steps, or widen the tail."
        )
    if costs.min() == worst:
        _, steps = collect(
            problem, agent.policy, agent.plan.draw(2, problem.device), agent.plan.greedy
        )
        if worst == 0 or (problem.horizon > 1 and (steps.sample == steps.sample[0]).all()):
            notes.append(
                f"The policy has collapsed to doing nothing: every episode costs {worst + 0:.5g}. "
                "That can be the safest course; a milder measure shows what it gives up."
            )
            return notes
    if risk.error <= 1e-12 * abs(worst) and not problem.risk.linear and static:
        notes.append(
            "The tail is flat: the episodes that decide the risk all cost the same, so it is blind "
            "to how well the others did. A wider tail or mean_cvar tells such policies apart."
        )
    return notes
