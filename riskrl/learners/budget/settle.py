"""Picking, after training, the context that the agent will play."""

from dataclasses import replace

import torch
from torch import Tensor

from riskrl.agent import Agent, Menu, Plan
from riskrl.evaluation import quantiles
from riskrl.learners.base import Outcome
from riskrl.learners.budget.goal import Goal
from riskrl.learners.budget.mixing import best_within_limit
from riskrl.learners.selection import Trials
from riskrl.problem import Problem

_EPISODES_A_RIVAL = 600  # with fewer, a race picks the luckiest
_MOST_RIVALS = 96
_TILTS = (0, -0.5, 0.5, -1, 1, -2, 2, 4)  # of the multiplier's level


def settle(
    problem: Problem, agent: Agent, earlier: list[Agent], goal: Goal, episodes: int
) -> Outcome:
    """Spends about `episodes` episodes."""
    trials, plan = Trials(problem), agent.plan
    level, rivals = plan.contexts[0][1], min(_MOST_RIVALS, episodes // _EPISODES_A_RIVAL)
    if problem.constraint:
        budgets = _budgets(goal, rivals // len(_TILTS))
        plans = [Plan([[budget, level + tilt]]) for budget in budgets for tilt in _TILTS]
        agent.plan = best_within_limit(trials, agent.policy, problem.constraint, plans, episodes)
        return Outcome(agent, trials.env_steps)

    if goal.budgeted:
        plans = [Plan([[budget, level]]) for budget in _budgets(goal, rivals)]
        plan = trials.race(agent.policy, plans, int(0.7 * episodes))
    agent.plan = trials.greedy_or_random(agent.policy, plan, min(episodes // 10, 20_000))
    if goal.budgeted and rivals > len(earlier):
        agent = trials.unless_beaten(agent, earlier, min(episodes // 30, 20_000))

    if (tail := problem.risk.watched) < 1:
        # CVaR's loss is the same at every tail but for a factor, so each budget serves some tail.
        ladder = goal.budgets.ladder(_levels(min(max(rivals, 3), 20), problem.device))
        budgets = [agent.plan.contexts[0][0], *ladder.tolist()]
        agent.menu = _menu(trials, agent, tail, budgets, episodes // 4)
    return Outcome(agent, trials.env_steps)


def _levels(count: int, device: torch.device) -> Tensor:
    return (torch.arange(count, dtype=torch.float64, device=device) + 0.5) / count


def _budgets(goal: Goal, count: int) -> list[float]:
    """The centre and, if budgets matter, up to `count` others, most of them near it."""
    budgets, far = goal.budgets, 3 * count // 8
    near = budgets.near(_levels(count - far, budgets.centre.device))
    wide = budgets.wide(_levels(far, budgets.centre.device))
    others = torch.cat([near, wide]).tolist() if goal.budgeted else []
    return list(dict.fromkeys([budgets.centre.item(), *others]))


def _menu(trials: Trials, agent: Agent, tail: float, budgets: list[float], episodes: int) -> Menu:
    budgets = list(dict.fromkeys(budgets))
    plans = [replace(agent.plan, contexts=[[budget, 0.0]]) for budget in budgets]
    totals = trials.totals(agent.policy, plans, max(2, min(episodes // len(plans), 10_000)))
    levels = _levels(1000, totals.device)
    return Menu(tail, budgets, [quantiles(row, levels).tolist() for row in totals])
