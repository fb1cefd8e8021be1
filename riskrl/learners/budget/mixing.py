"""Meeting a constraint closely, by tossing a coin between a safe plan and a bold one."""

from itertools import product

import torch
from torch import Tensor

from riskrl.agent import Plan
from riskrl.evaluation import estimate
from riskrl.learners.selection import Trials
from riskrl.problem import Constraint
from riskrl.risk.base import Risk

# Standard errors kept clear of the limit: 2 for the luck of these episodes, and 2 so that the
# interval on fresh ones can confirm it.
_MARGIN = 4
_FINALISTS = 6


def best_within_limit(
    trials: Trials, constraint: Constraint, plans: list[Plan], episodes: int
) -> Plan:
    """The best mix of two plans that meets the limit; the safest plan if none does."""
    objective, last_count = trials.problem.risk, max(2, episodes // 5)
    totals = trials.totals(plans, max(2, episodes // 4 // len(plans)))
    excess = constraint.risk(totals) - constraint.limit
    plans = [plans[i] for i in _finalists(objective(totals), excess)]

    totals = trials.totals(plans, max(2, episodes // 4 // len(plans)))
    safe, bold, _ = _best_mix(objective, constraint, totals, last_count)
    safest = int(constraint.risk(totals).argmin())  # stands by, in case `safe` was only lucky
    plans = [plans[i] for i in dict.fromkeys([safe, bold, safest])]

    safe, bold, share = _best_mix(
        objective, constraint, trials.totals(plans, last_count), last_count
    )
    if share == 0:
        return plans[safe]
    return Plan(plans[safe].contexts + plans[bold].contexts, [1 - share, share])


def _finalists(values: Tensor, excess: Tensor) -> list[int]:
    """Of the plans that no other beats on both counts: the safest, and those nearest the limit."""
    order = excess.argsort(stable=True)
    record = values[order].cummin(0).values
    front = order[torch.cat([order.new_ones(1).bool(), record.diff() < 0])]
    within, beyond = front[excess[front] <= 0].tolist(), front[excess[front] > 0].tolist()
    half = _FINALISTS // 2
    return list(dict.fromkeys([int(front[0]), *within[-half:], *beyond[:half], int(front[-1])]))


def _best_mix(
    objective: Risk, constraint: Constraint, totals: Tensor, count: int
) -> tuple[int, int, float]:
    """Two rows of `totals` and the second's share, with the margin that `count` episodes need."""
    errors = totals.new_tensor([estimate(constraint.risk, row).error for row in totals])
    margins = _MARGIN * errors * (totals.shape[1] / count) ** 0.5
    excess = constraint.risk(totals) + margins - constraint.limit
    if not (within := (excess <= 0).nonzero()[:, 0].tolist()):
        safest = int(excess.argmin())
        return safest, safest, 0.0

    options = [(float(objective(totals[safe])), safe, safe, 0.0) for safe in within]
    for safe, bold in product(within, (excess > 0).nonzero()[:, 0].tolist()):
        costs, order = totals[[safe, bold]].flatten().sort()
        low, high = 0.0, 1.0
        for _ in range(10):
            share = (low + high) / 2
            weights = torch.where(order < totals.shape[1], 1 - share, share)
            error = estimate(constraint.risk, costs, weights).error * (len(costs) / count) ** 0.5
            met = constraint.risk(costs, weights) + _MARGIN * error <= constraint.limit
            low, high = (share, high) if met else (low, share)
        weights = torch.where(order < totals.shape[1], 1 - low, low)
        options.append((float(objective(costs, weights)), safe, bold, low))
    return min(options)[1:]
