"""Choosing the policy to report among a learner's candidates."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

from riskrl.collectors.source import EnvSource
from riskrl.learners.base import NEUTRAL, Candidate
from riskrl.policies.agent import Agent
from riskrl.training.menu import menu_of
from riskrl.training.mixing import best_within_limits
from riskrl.training.race import Race

_MENU_SHARE = 0.15  # of the trials' steps, if other tails are to be served
_NEUTRAL_SHARE = 0.05  # of the rest, to settle how the risk-neutral policy is played
_REFINING_SHARE, _REFINING_TAIL = 0.2, 80  # of the rest, if it has so many episodes in the tail
_TIGHTER = 0.08, 0.2, 0.45, 0.85  # shares of the way from the winner's budget to the best total
_LEAST_PLANS = 2  # that are tried, for each candidate


class Selection(NamedTuple):
    agent: Agent
    name: str  # of its candidate
    neutral: Agent | None


def select_policy(
    source: EnvSource, candidates: list[Candidate], steps: float, length: float
) -> Selection:
    """Spends about `steps` env steps, on episodes of about that `length`."""
    problem = source.problem
    serves_tails = problem.risk.deciding_tail < 1 and any(x.other_budgets for x in candidates)
    for_menu = _MENU_SHARE * steps if serves_tails and not problem.constraints else 0
    steps -= for_menu

    neutral = None
    if candidates[0].name == NEUTRAL and len(candidates) > 1:  # it enters at its best
        own = [Agent(candidates[0].policy, plan, problem.discount) for plan in candidates[0].plans]
        neutral = Race(source, own, len(own)).winner(_NEUTRAL_SHARE * steps)
        candidates = [replace(candidates[0], plans=[neutral.plan]), *candidates[1:]]
        steps *= 1 - _NEUTRAL_SHARE

    # The most promising plans of each candidate. With too many for the episodes in the tail, the
    # luckiest would win.
    in_tail = steps / length * min(problem.tail_shares)
    room = max(_LEAST_PLANS * len(candidates), int(math.sqrt(2 * in_tail)))
    by_rank = itertools.zip_longest(*([(x, plan) for plan in x.plans] for x in candidates))
    entries = [entry for rank in by_rank for entry in rank if entry][:room]
    agents = [Agent(x.policy, plan, problem.discount) for x, plan in entries]

    if len(agents) == 1:
        agent = agents[0]
    elif problem.constraints:
        agent = best_within_limits(source, agents, steps, length)
    else:
        refines = in_tail >= _REFINING_TAIL and any(x.other_budgets for x in candidates)
        share = _REFINING_SHARE * refines
        race = Race(source, agents, favoured=len(candidates))
        agent = race.winner((1 - share) * steps)
        if refines and len((race := race.rematch(agent, _tighter(agent, candidates))).agents) > 1:
            agent = race.winner(share * steps)
    if for_menu:
        agent.menu = menu_of(source, agent, candidates, for_menu, length)
    name = next(x.name for x in candidates if x.policy is agent.policy)
    return Selection(agent, name, agent if neutral and name == NEUTRAL else neutral)


def _tighter(agent: Agent, candidates: list[Candidate]) -> list[Agent]:
    """Without its exploration noise, a policy may keep a far tighter budget than in training."""
    (budget, level), *_ = agent.plan.contexts
    own = next(x for x in candidates if x.policy is agent.policy)
    room = min(own.other_budgets, default=budget) - budget
    plans = [replace(agent.plan, contexts=[[budget + x * room, level]]) for x in _TIGHTER]
    return [Agent(agent.policy, plan, agent.discount) for plan in plans if room < 0]
