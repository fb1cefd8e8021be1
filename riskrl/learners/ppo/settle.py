"""Picking, after training, the context that the agent will play."""

from dataclasses import replace

import torch
from torch import Tensor

from riskrl.agent import Agent, Menu, Plan
from riskrl.evaluation import quantiles
from riskrl.learners.mixing import best_within_limit
from riskrl.learners.ppo.goal import Goal
from riskrl.learners.selection import Trials
from riskrl.problem import Problem

_EPISODES_A_RIVAL = 600  # with fewer, a race picks the luckiest


def settle(problem: Problem, agent: Agent, goal: Goal, episodes: int) -> tuple[Agent, int]:
    """Spends about `episodes` episodes. Returns the agent and the env steps taken."""
    trials, plan = Trials(problem, agent.policy), agent.plan
    (centre, level), rivals = plan.contexts[0], min(96, episodes // _EPISODES_A_RIVAL)

    def levels(count: int) -> Tensor:
        return (torch.arange(count, dtype=torch.float64, device=problem.device) + 0.5) / count

    def budgets(count: int) -> list[float]:
        near, wide = (
            goal.budgets.near(levels(count - 3 * count // 8)),
            goal.budgets.wide(levels(3 * count // 8)),
        )
        others = torch.cat([near, wide]).tolist() if goal.budgeted else []
        return list(dict.fromkeys([centre, *others]))

    if problem.constraint:
        tilts = [0, -0.5, 0.5, -1, 1, -2, 2, 4]
        plans = [Plan([[b, level + tilt]]) for b in budgets(rivals // 8) for tilt in tilts]
        agent.plan = best_within_limit(trials, problem.constraint, plans, episodes)
        return agent, trials.env_steps

    if goal.budgeted:
        plan = trials.race([Plan([[b, level]]) for b in budgets(rivals)], int(0.7 * episodes))
    agent.plan = trials.greedy_or_random(plan, min(episodes // 10, 20_000))

    form = problem.risk.shortfall()
    if form and form.hinged and not form.linear and form.loss(-levels(1)) == 0:
        # CVaR's loss is the same at every tail but for a factor, so each budget serves some tail.
        marks = goal.budgets.marks.tolist() if rivals > 4 else goal.budgets.marks[::4].tolist()
        options = list(dict.fromkeys([plan.contexts[0][0], *marks, *budgets(rivals // 8)]))
        plans = [replace(agent.plan, contexts=[[b, level]]) for b in options]
        totals = trials.totals(plans, max(2, min(episodes // 4 // len(plans), 5000)))
        agent.menu = Menu(
            1 / float(form.slope(levels(1))),
            options,
            [quantiles(row, levels(1000)).tolist() for row in totals],
        )
    return agent, trials.env_steps
