"""Choosing the policy to report among a learner's candidates."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from riskrl.collectors.source import EnvSource
from riskrl.evaluation.bounds.estimates import difference, estimate, quantiles
from riskrl.learners.base import NEUTRAL, Candidate
from riskrl.policies.actor import Plan
from riskrl.policies.agent import Agent, Menu
from riskrl.risk.base import Risk
from riskrl.risk.influence import tail_share
from riskrl.training.mixing import best_within_limit
from riskrl.training.trials import trial

_MENU_SHARE = 0.2  # of the trials' steps, if other tails are to be served
_NEUTRAL_SHARE = 0.1  # of the rest, to settle how the risk-neutral policy is played
_IN_TAIL = 30  # trial episodes in the tail for each plan; with fewer, the luckiest would win
_LEAST_PLANS, _SEEDED = 4, 2  # of each candidate: how many are tried, and how many are seeded
_EQUAL = 0.25  # standard errors within which two risks count as equal
_TIE = 1e-6  # the weight of the mean, which orders equal risks
_MENU_POINTS, _MENU_EPISODES = 1000, 20  # quantiles kept, and the fewest episodes, of a budget


class Selection(NamedTuple):
    agent: Agent
    name: str  # of its candidate
    neutral: Agent | None


def select_policy(
    source: EnvSource, candidates: list[Candidate], steps: float, length: float
) -> Selection:
    """Spends about `steps` env steps, on episodes of about that `length`."""
    problem = source.problem
    serves_tails = problem.risk.watched < 1 and any(x.other_budgets for x in candidates)
    for_menu = _MENU_SHARE * steps if serves_tails and not problem.constraint else 0
    steps -= for_menu

    neutral = None
    if candidates[0].name == NEUTRAL and len(candidates) > 1:  # it enters at its best
        own = [Agent(candidates[0].policy, plan, problem.discount) for plan in candidates[0].plans]
        neutral = _race(source, own, len(own), _NEUTRAL_SHARE * steps)
        candidates = [replace(candidates[0], plans=[neutral.plan]), *candidates[1:]]
        steps *= 1 - _NEUTRAL_SHARE

    # The most promising plans of each candidate, as many as the episodes can tell apart.
    share = min(tail_share(risk) for risk in problem.measures)
    room = max(_LEAST_PLANS * len(candidates), int(steps / length * share / _IN_TAIL))
    by_rank = itertools.zip_longest(*([(x, plan) for plan in x.plans] for x in candidates))
    entries = [entry for rank in by_rank for entry in rank if entry][:room]
    agents = [Agent(x.policy, plan, problem.discount) for x, plan in entries]

    if len(agents) == 1:
        agent = agents[0]
    elif problem.constraint:
        agent = best_within_limit(source, problem.constraint, agents, steps, length)
    else:
        agent = _race(source, agents, sum(min(len(x.plans), _SEEDED) for x in candidates), steps)
    if for_menu:
        agent.menu = _menu(source, agent, candidates, for_menu, length)
    name = next(x.name for x in candidates if x.policy is agent.policy)
    return Selection(agent, name, agent if neutral and name == NEUTRAL else neutral)


def _race(source: EnvSource, agents: list[Agent], seeded: int, steps: float) -> Agent:
    """Successive halving. In a few episodes a rival may not show its rare disasters, so the first
    `seeded` agents drop out only one a round."""
    risk = source.problem.risk
    rounds = max(1 + (len(agents) > 2), (len(agents) - 1).bit_length() - 1)
    totals = trial(source, agents, steps / rounds)
    for _ in range(rounds - 1):
        order = _scores(risk, agents, totals, seeded).argsort(stable=True).tolist()
        safe = sorted([i for i in order if i < seeded][: max(_SEEDED, seeded - 1)])
        kept, seeded = list(dict.fromkeys([*safe, *order[: max(2, len(order) // 2)]])), len(safe)
        agents = [agents[i] for i in kept]
        totals = torch.cat([totals[kept], trial(source, agents, steps / rounds)], 1)

    scores = _scores(risk, agents, totals, seeded)
    best = int(scores.argmin())
    equals = [
        i
        for i, row in enumerate(totals)
        if scores[i] - scores[best] <= _EQUAL * difference(risk, row, totals[best]).error
    ]
    return agents[min(equals, key=lambda i: float(totals[i].mean()))]


def _scores(risk: Risk, agents: list[Agent], totals: Tensor, seeded: int) -> Tensor:
    """Each risk plus its standard error. A plan that is not seeded, or that samples its actions,
    must also be ahead by what one unseen disaster would cost it."""
    found = [estimate(risk, row) for row in totals]
    disaster = float((totals.amax(1) - totals.median(1).values).max())
    unseen = disaster / (totals.shape[1] * tail_share(risk))
    margins = [unseen * (i >= seeded or not x.plan.greedy) for i, x in enumerate(agents)]
    scores = [x.value + x.error + margin for x, margin in zip(found, margins, strict=True)]
    return totals.new_tensor(scores) + _TIE * totals.mean(1)


def _menu(
    source: EnvSource, agent: Agent, candidates: list[Candidate], steps: float, length: float
) -> Menu:
    """CVaR's loss is the same at every tail but for a factor, so each budget serves some tail."""
    others = [
        Agent(x.policy, Plan([[budget, 0.0]]), agent.discount)
        for x in candidates
        for budget in x.other_budgets
    ]
    agents = [agent, *others[:: math.ceil(len(others) * _MENU_EPISODES * length / steps)]]
    totals = trial(source, agents, steps)
    levels = (torch.arange(_MENU_POINTS, device=totals.device) + 0.5) / _MENU_POINTS
    weights = {id(x.policy): x.policy.weights() for x in candidates}
    return Menu(
        source.problem.risk.watched,
        [x.plan.contexts[0][0] for x in agents],
        [quantiles(row, levels).tolist() for row in totals],
        [weights[id(x.policy)] for x in agents],
    )
