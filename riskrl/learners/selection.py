"""Settling how a trained policy is played, on episodes that are used for nothing else."""

from dataclasses import replace

from riskrl.agent import Plan
from riskrl.evaluation import estimate
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.rollout import play


def greedy_or_random(problem: Problem, policy: Policy, plan: Plan, count: int) -> tuple[Plan, int]:
    """Greedy, unless sampling is clearly better: a greedy policy can walk into a wall for ever."""
    runs = [play(problem, policy, plan.draw(count, problem.device), g) for g in (True, False)]
    greedy, random = (estimate(problem.risk, run.totals) for run in runs)
    clearly_worse = greedy.interval[0] > random.interval[1]
    return replace(plan, greedy=not clearly_worse), sum(run.env_steps for run in runs)
