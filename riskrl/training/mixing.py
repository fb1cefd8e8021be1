"""Meeting constraints closely, by tossing a coin among several plans of one policy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from riskrl.collectors.source import EnvSource
from riskrl.evaluation.bounds.scores import joint_level
from riskrl.evaluation.evaluate import default_episodes
from riskrl.policies.actor import Plan
from riskrl.policies.agent import Agent
from riskrl.problem import Problem
from riskrl.risk.base import Risk
from riskrl.risk.influence import influence
from riskrl.seeding import fresh_seed
from riskrl.solvers.mixture import best_mixture
from riskrl.training.trials import trial

_SCREENING = 0.25  # of the steps, in which every plan is played
_ROUNDS, _OPEN_ROUNDS, _SEARCHING_ROUNDS = 10, 8, 6  # after that: in all, and the first ones
_RIVAL_ROUNDS = 4  # in which the second best policy plays too
_SEARCH, _NEWCOMERS = 0.4, 0.12  # a searching round's share of the steps, and of the first plans
_NEWCOMER_TAIL = 16  # episodes in the tail; with fewer, the luckiest newcomer would lead
_OWN_SHARE = 0.25  # of the episodes to come: what a plan of the best mix can expect
# Standard errors kept clear of a limit, beyond the reach of the final interval: for the luck of the
# final episodes, and of these.
_FRESH_MARGIN, _TRIAL_MARGIN = 1.3, 2.0
_ITERATIONS = 4
_PENALTY = 1e4  # on an excess, with the objective and the risks at a size of 1
_BINS = 400  # of each kind: even ones, and geometric ones from the top
_LEAST_SHARE, _SLACK, _ROUNDING = 1e-4, 0.1, 1e-9


@dataclass
class _Trials:
    """A plan and its [signals, episodes] totals, also as weighted bins that crowd in the tail."""

    agent: Agent
    totals: Tensor

    def add(self, totals: Tensor, measures: list[Risk]) -> None:
        self.totals = torch.cat([self.totals, totals.cpu()], 1)
        count = self.totals.shape[1]
        from_top = np.append(np.geomspace(1, count, _BINS), np.linspace(1, count, _BINS))
        starts = np.unique(count - from_top.round().astype(int))
        sizes = np.diff(starts, append=count)
        ranked = np.sort(self.totals.numpy())
        # Shifted, so that equal totals keep their exact value.
        spans = np.add.reduceat(ranked - ranked[:, starts].repeat(sizes, 1), starts, 1)
        self.bins = torch.from_numpy(ranked[:, starts] + spans / sizes)
        self.weights = torch.from_numpy(sizes / count)
        self.risks = [float(x(z, self.weights)) for x, z in zip(measures, self.bins, strict=True)]


class _Mix(NamedTuple):
    excess: float  # over the limits with their margins, relative to the risks' sizes
    objective: float
    shares: dict[int, float]


def best_within_limits(
    source: EnvSource, agents: list[Agent], steps: float, length: float
) -> Agent:
    """The best mix that should be confirmed to keep the limits; if there is none, the safest.

    The first rounds play the mix that would be best if the episodes to come bore out the
    estimates, and new contexts nearby. The last ones play the best that is already sure.
    """
    problem = source.problem
    empty = torch.zeros(len(problem.signals), 0, dtype=torch.float64, device="cpu")
    plans, fresh = [_Trials(agent, empty) for agent in agents], default_episodes(problem, length)

    def play(group: Sequence[int], share: float) -> None:
        rows = trial(source, [plans[i].agent for i in group], share * steps)
        for i, totals in zip(group, rows, strict=True):
            plans[i].add(totals, problem.measures)

    def ranked(to_come: float = 0) -> list[_Mix]:
        """Each policy's best mix."""
        mixes, sizes = [], _sizes(plans)
        for policy in dict.fromkeys(x.agent.policy for x in plans):
            own = {i: x for i, x in enumerate(plans) if x.agent.policy is policy}
            mixes.append(_Mixer(problem, own, sizes, fresh, to_come).best())
        return sorted(mixes, key=lambda x: x[:2])

    play(range(len(plans)), _SCREENING)
    share = (1 - _SCREENING) / _ROUNDS
    episodes = share * steps / length  # of a round
    affordable = _SEARCH * episodes * min(problem.tail_shares) / _NEWCOMER_TAIL
    count = max(1, int(min(affordable, _NEWCOMERS * len(agents))))
    for round_ in range(_ROUNDS):
        chosen, new = {}, []
        if round_ < _OPEN_ROUNDS:
            likely, *others = ranked(_OWN_SHARE * (_ROUNDS - round_) * episodes)
            chosen = likely.shares | (others[0].shares if others and round_ < _RIVAL_ROUNDS else {})
        if round_ < _SEARCHING_ROUNDS:
            new = _nearby(_mixed(plans, likely), agents, count)
        if not new:
            chosen = chosen | (sure := ranked()[0]).shares
            if sure.excess > 0:  # a plan may only lack the episodes to show that it is safe
                gains = np.array([-x.risks[0] for x in plans])
                chosen[int(np.lexsort([gains, _excess(problem, plans, _sizes(plans))])[0])] = 0
            elif sure.shares == likely.shares and _is_alone(plans, best := min(sure.shares)):
                del chosen[best]  # more of its episodes could change nothing
        if not chosen:
            break
        play(list(chosen), share * (1 - _SEARCH * bool(new)))
        if new:
            plans += [_Trials(agent, empty) for agent in new]
            play(range(len(plans) - count, len(plans)), share * _SEARCH)
    return _mixed(plans, ranked()[0])


def _is_alone(plans: list[_Trials], index: int) -> bool:
    """Whether that plan is its policy's only one."""
    return sum(x.agent.policy is plans[index].agent.policy for x in plans) == 1


def _sizes(plans: list[_Trials]) -> np.ndarray:
    """Of each constraint's risk."""
    return np.abs([x.risks[1:] for x in plans]).max(0).clip(1e-100)


def _excess(problem: Problem, plans: Iterable[_Trials], sizes: np.ndarray) -> np.ndarray:
    """Of each plan alone over its worst limit, without margins."""
    limits = [x.limit for x in problem.constraints]
    return (np.subtract([x.risks[1:] for x in plans], limits) / sizes).max(1)


def _mixed(plans: list[_Trials], mix: _Mix) -> Agent:
    first, *others = agents = [plans[i].agent for i in mix.shares]
    plan = Plan([x.plan.contexts[0] for x in agents], list(mix.shares.values()))
    return Agent(first.policy, plan, first.discount) if others else first


def _nearby(mixed: Agent, agents: list[Agent], count: int) -> list[Agent]:
    """Random contexts around those of a mix. Risk is concave in a mixture, so one context between
    its plans often beats the coin. The noise's scale is log-uniform, between half the least and
    half the median distance of the first `agents` from the very first."""
    tried = np.array([x.plan.contexts[0] for x in agents if x.policy is mixed.policy])
    if len(tried) == 1:
        return []
    gaps = np.abs(tried - tried[0])
    least, usual = np.nanquantile(np.where((gaps > 0) | ~gaps.any(0), gaps, np.nan), (0, 0.5), 0)
    rng, contexts = np.random.default_rng(fresh_seed()), np.array(mixed.plan.contexts)
    centres = rng.dirichlet(len(contexts) * np.sqrt(mixed.plan.shares), count) @ contexts
    power = rng.random((count, 1))
    drawn = rng.normal(centres, least**power * usual ** (1 - power) / 2).tolist()
    return [Agent(mixed.policy, Plan([context]), mixed.discount) for context in drawn]


class _Mixer:
    """Sequential linear programming: a risk's tangent in the shares is its influence function.

    For a risk that is concave in the shares, as CVaR is, the tangent is an upper bound. The
    margins are those that would remain after `to_come` more episodes of each plan.
    """

    def __init__(
        self,
        problem: Problem,
        plans: dict[int, _Trials],
        sizes: np.ndarray,
        fresh: int,
        to_come: float,
    ) -> None:
        self.measures, self.numbers, self.sizes = problem.measures, list(plans), sizes
        self.limits = np.array([x.limit for x in problem.constraints])
        self.bins = torch.cat([x.bins for x in plans.values()], 1)
        self.weights = torch.cat([x.weights for x in plans.values()])
        self.owner = torch.repeat_interleave(torch.tensor([len(x.weights) for x in plans.values()]))
        self.counts = np.array([x.totals.shape[1] for x in plans.values()])
        self.to_come = to_come
        reach = NormalDist().inv_cdf((1 + joint_level(0.95, len(self.limits))) / 2)
        self.fresh_margin = (reach + _FRESH_MARGIN) / fresh**0.5
        self.own = np.array([x.risks for x in plans.values()]).T
        self.first = np.lexsort([self.own[0], _excess(problem, plans.values(), sizes).clip(0)])[0]

    def best(self) -> _Mix:
        """From two starts: the best plan alone, and the best mix if risks were linear."""
        alone = np.eye(len(self.numbers))[self.first]
        found = []
        for shares in (alone, self._programme(self.own)):
            for _ in range(_ITERATIONS):
                rows, margins = self._tangents(shares)
                found.append(self._judged(shares, rows, margins))
                shares, before = self._programme(rows + margins), shares
                if np.abs(shares - before).max() < _LEAST_SHARE:
                    break
        return min(found, key=lambda x: x[:2])

    def _tangents(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[measures, plans] risks by the tangents at these shares, and margins to add to them."""
        weights, rows, squares = self.weights * torch.from_numpy(shares)[self.owner], [], []
        for risk, bins in zip(self.measures, self.bins, strict=True):
            slopes = influence(risk.smoothed(int(shares @ self.counts)), bins, weights)
            slopes = slopes.nan_to_num().clamp(-1e100, 1e100)
            mean, square = (self.owner.bincount(self.weights * slopes**k).numpy() for k in (1, 2))
            rows.append(float(risk(bins, weights)) + mean)
            # A few episodes may all miss the tail, so each plan is charged one of the worst seen.
            unseen = (float(slopes.max()) - mean) ** 2 / self.counts
            squares.append([square, (square - mean**2).clip(0) + unseen])
        square, variance = np.array(squares).transpose(1, 0, 2)
        margins = np.sqrt(variance / (self.counts + self.to_come)) * _TRIAL_MARGIN
        margins[1:] += self.fresh_margin * np.sqrt(square[1:] @ shares)[:, None]
        return np.array(rows), margins

    def _judged(self, shares: np.ndarray, rows: np.ndarray, margins: np.ndarray) -> _Mix:
        risks, added = rows @ shares, margins @ shares
        # The margins move with the shares, so an iterate may fall a little short of them.
        excess = (risks + added - _SLACK * np.abs(added))[1:] - self.limits
        worst = float((excess / self.sizes).max())
        kept = {self.numbers[i]: float(shares[i]) for i in np.flatnonzero(shares)}
        return _Mix(worst * (worst > _ROUNDING), float(risks[0] + added[0]), kept)

    def _programme(self, rows: np.ndarray) -> np.ndarray:
        """The shares with the least first row that keep the others within the limits."""
        gaps = rows - np.append(rows[0].min(), self.limits)[:, None]
        largest = np.abs(gaps).max(1) + 1e-300
        units = np.median(np.abs(gaps), 1).clip(1e-6 * largest)
        units[0] = largest[0]  # so that no gain in the objective outweighs the penalty
        gaps = gaps / units[:, None]
        shares = best_mixture(gaps[0], gaps[1:], 0 * self.limits, _PENALTY).x[: rows.shape[1]]
        shares = shares * (shares > _LEAST_SHARE)
        return shares / shares.sum()
