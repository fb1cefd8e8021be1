"""Meeting a constraint closely, by tossing a coin between a safe plan and a bold one."""

from collections.abc import Callable
from functools import partial
from itertools import product

import torch
from torch import Tensor

from riskrl.collectors.source import EnvSource
from riskrl.evaluation.bounds.estimates import estimate
from riskrl.policies.actor import Plan
from riskrl.policies.agent import Agent
from riskrl.problem import Constraint
from riskrl.risk.base import Risk
from riskrl.risk.shortfall import bisect
from riskrl.training.trials import trial

# Standard errors kept clear of the limit: 2 for the luck of these episodes, and 2 so that the
# interval on fresh ones can confirm it.
_MARGIN = 4
_FINALISTS = 6
_BETWEEN = 0.125, 0.25, 0.375, 0.5, 0.625, 0.75


def best_within_limit(
    source: EnvSource, constraint: Constraint, agents: list[Agent], steps: float, length: float
) -> Agent:
    """The best mix of two plans of one policy that meets the limit; else the safest plan."""
    objective, last_count = source.problem.risk, max(2, int(steps / 5 / length))
    totals = trial(source, agents, steps / 4)
    values, excess = objective(totals), constraint.risk(totals) - constraint.limit
    finalists = []
    for policy in dict.fromkeys(agent.policy for agent in agents):
        own = [i for i, agent in enumerate(agents) if agent.policy is policy]
        finalists += [agents[own[i]] for i in _finalists(values[own], excess[own])]

    for refining in (True, False):
        totals = trial(source, finalists, steps / 5)
        safe, bold, _ = _best_mix(objective, constraint, finalists, totals, last_count)
        safest = int(constraint.risk(totals).argmin())  # stands by, in case `safe` was only lucky
        agents = [finalists[i] for i in dict.fromkeys([safe, bold, safest])]
        if not refining or safe == bold:
            break
        finalists = agents + _between(finalists[safe], finalists[bold])

    totals = trial(source, agents, steps / 5 * len(agents))
    safe, bold, share = _best_mix(objective, constraint, agents, totals, totals.shape[1])
    if share == 0:
        return agents[safe]
    plan = Plan(agents[safe].plan.contexts + agents[bold].plan.contexts, [1 - share, share])
    return Agent(agents[safe].policy, plan, agents[safe].discount)


def _between(safe: Agent, bold: Agent) -> list[Agent]:
    """Risk is concave in a mixture, so a context between two often beats a coin between them."""
    first, last = (torch.tensor(x.plan.contexts, dtype=torch.float64) for x in (safe, bold))
    plans = (Plan(first.lerp(last, share).tolist()) for share in _BETWEEN)
    return [Agent(safe.policy, plan, safe.discount) for plan in plans]


def _finalists(values: Tensor, excess: Tensor) -> list[int]:
    """Of the plans that no other beats on both counts: the safest, and those nearest the limit."""
    order = excess.argsort(stable=True)
    record = values[order].cummin(0).values
    front = order[torch.cat([order.new_ones(1).bool(), record.diff() < 0])]
    within, beyond = front[excess[front] <= 0].tolist(), front[excess[front] > 0].tolist()
    half = _FINALISTS // 2
    return list(dict.fromkeys([int(front[0]), *within[-half:], *beyond[:half], int(front[-1])]))


def _best_mix(
    objective: Risk, constraint: Constraint, agents: list[Agent], totals: Tensor, count: int
) -> tuple[int, int, float]:
    """Two rows of `totals` and the second's share, with the margin that `count` episodes need."""

    def excess(costs: Tensor, weights: Tensor | None = None) -> float:
        found = estimate(constraint.risk, costs, weights)
        return found.value + _MARGIN * found.error * (len(costs) / count) ** 0.5 - constraint.limit

    def mixed(measure: Callable, pair: list[int], share: Tensor) -> Tensor:
        weights = torch.stack([1 - share, share]).repeat_interleave(totals.shape[1])
        return torch.as_tensor(measure(totals[pair].flatten(), weights), device=share.device)

    excesses = [excess(row) for row in totals]
    within = [row for row, x in enumerate(excesses) if x <= 0]
    if not within:
        safest = excesses.index(min(excesses))
        return safest, safest, 0.0
    options = [(float(objective(totals[safe])), safe, safe, 0.0) for safe in within]
    ends = totals.new_tensor([0, 1])
    for safe, bold in product(within, set(range(len(totals))) - set(within)):
        if agents[safe].policy is not agents[bold].policy:
            continue
        share, _ = bisect(partial(mixed, excess, [safe, bold]), ends[0], ends[1], rounds=10)
        options.append((float(mixed(objective, [safe, bold], share)), safe, bold, float(share)))
    return min(options)[1:]
