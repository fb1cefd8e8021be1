"""The budgets with which a CVaR run serves other tails.

CVaR's loss is the same at every tail but for a factor, so each budget serves some tail.
"""

import math

import numpy as np
import torch

from riskrl.collectors.source import EnvSource
from riskrl.evaluation.bounds.estimates import quantiles
from riskrl.learners.base import Candidate
from riskrl.policies.actor import Plan
from riskrl.policies.agent import Agent, Menu
from riskrl.risk.distortion import CVaR
from riskrl.training.trials import trial

_POINTS, _LEAST_EPISODES = 1000, 20  # quantiles kept, and the fewest episodes, of a budget
_TAILS = 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9  # whose best budgets are refined
_SHIFTS = 0.0, 0.1, -0.1, 0.25, -0.25, 0.5, -0.5  # in distances to the next budget
_REFINING_STEPS, _REFINING_EPISODES = 3, 2000  # for each of the first; and the fewest of a budget


def menu_of(
    source: EnvSource, agent: Agent, candidates: list[Candidate], steps: float, length: float
) -> Menu:
    """Spends `steps` on a coarse grid. Where episodes are cheap, a finer one follows around each
    tail's best budget: with few distinct costs, a policy's quality is jagged in its budget."""
    serving = [x for x in candidates if x.other_budgets]

    def at(candidate: Candidate, budget: float) -> Agent:
        return Agent(candidate.policy, Plan([[budget, 0.0]]), agent.discount)

    others = [at(x, budget) for x in serving for budget in x.other_budgets]
    agents = [agent, *others[:: math.ceil(len(others) * _LEAST_EPISODES * length / steps)]]
    totals = trial(source, agents, steps)[:, 0]

    best = {_budget(agents[int(CVaR(tail)(totals).argmin())]) for tail in _TAILS}
    grid = np.unique([*serving[0].other_budgets, _budget(agent)])
    places = np.interp(sorted(best), grid, ranks := np.arange(len(grid)))
    finer = np.unique(np.interp(np.add.outer(places, _SHIFTS), ranks, grid)).tolist()
    if _REFINING_STEPS * steps >= len(finer) * len(serving) * _REFINING_EPISODES * length:
        agents = [agent, *(at(x, budget) for x in serving for budget in finer)]
        totals = trial(source, agents, _REFINING_STEPS * steps)[:, 0]

    levels = (torch.arange(_POINTS, device=totals.device) + 0.5) / _POINTS
    weights = {id(x.policy): x.policy.weights() for x in candidates}
    return Menu(
        source.problem.risk.deciding_tail,
        [_budget(x) for x in agents],
        [quantiles(row, levels).tolist() for row in totals],
        [weights[id(x.policy)] for x in agents],
    )


def _budget(agent: Agent) -> float:
    return agent.plan.contexts[0][0]
