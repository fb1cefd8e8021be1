"""The final policy's entries in result.json: sampled scores, and exact ones where they exist."""

from typing import Any

from torch import Tensor

from riskrl.agent import Agent
from riskrl.envs.table import NotFinite, Unsolvable
from riskrl.evaluation import Estimate, estimate
from riskrl.problem import Problem
from riskrl.risk.base import Risk
from riskrl.risk.moments import Mean
from riskrl.rollout import collect, play
from riskrl.solvers.distribution import Distribution
from riskrl.solvers.model import Model
from riskrl.solvers.players import agent_distribution
from riskrl.solvers.static import static_optimum


def default_episodes(problem: Problem, length: float) -> int:
    """As many as take a few seconds, given their mean length."""
    if problem.env.branches:
        return int(min(200_000, max(2_000, 2_000_000 / length)))
    return int(min(20_000, max(100, 150_000 / length)))


def score(problem: Problem, agent: Agent, count: int, batch: int) -> tuple[dict[str, Any], Tensor]:
    """Play `count` fresh episodes; training played `batch` at a time. Also returns their costs."""
    contexts = agent.plan.draw(count, problem.device)
    episodes = play(problem, agent.policy, contexts, agent.plan.greedy)
    costs = episodes.totals
    risk, mean = estimate(problem.risk, costs), estimate(Mean(), costs)
    notes = _warnings(problem, agent, costs, risk, batch)
    if episodes.cut:
        notes.append(
            f"{episodes.cut:,} of the {count:,} episodes were cut at {problem.horizon:,} steps, so "
            "their later costs are missing. Raise env.max_steps to count more."
        )

    law = None
    solved: dict[str, float | None] = {"optimum": None}
    try:
        model = Model(problem)
        law = _checked(agent_distribution(model, agent), mean, count)
        if problem.constraint is None:
            best = static_optimum(model, problem.risk)
            # A distribution that was rounded much is a worse guide than the fresh episodes.
            precise = law.error <= risk.error or _is_exact(law)
            reached = float(problem.risk(law.costs, law.weights)) if precise else risk.value
            gap = reached - best.optimum
            solved = {"optimum": best.optimum, "optimum_error": best.error, "gap": gap}
    except NotFinite:
        pass
    except Unsolvable as reason:
        notes.append(f"No gap to the optimum is shown: {reason}.")

    exact = law if law is not None and _is_exact(law) else None

    def reported(measure: Risk) -> tuple[float, list[float]]:
        if exact is None:
            sampled = estimate(measure, costs)
            return sampled.value, sampled.interval
        value = float(measure(exact.costs, exact.weights))
        return value, [value, value]

    result: dict[str, Any] = {"env": str(problem.env), "measure": str(problem.risk)}
    result["risk"], result["interval"] = reported(problem.risk)
    result["mean"], result["mean_interval"] = reported(Mean())
    if constraint := problem.constraint:
        value, (low, high) = reported(constraint.risk)
        trusted = exact is not None or not estimate(constraint.risk, costs).thin
        verdict = "met" if high <= constraint.limit and trusted else "undecided"
        result["constraint"] = {
            "measure": str(constraint.risk),
            "risk": value,
            "interval": [low, high],
            "limit": constraint.limit,
            "verdict": "violated" if low > constraint.limit else verdict,
        }
    return result | solved | {
        "exact": exact is not None,
        "sampled": {"risk": risk.value, "interval": risk.interval, "mean": mean.value},
        "episodes": count,
        "cut_episodes": episodes.cut,
        "notes": notes,
    }, costs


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
    if (in_tail := batch * risk.count / count) < 1:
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
    form = problem.risk.shortfall()
    if risk.error <= 1e-12 * abs(worst) and not (form and form.linear):
        notes.append(
            "The tail is flat: the episodes that decide the risk all cost the same, so it is blind "
            "to how well the others did. A wider tail or mean_cvar tells such policies apart."
        )
    return notes
