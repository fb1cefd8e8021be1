"""The least static risk within limits on other risks, random policies included.

For fixed thresholds this is a constrained MDP on the (state, costs so far) that can be reached.
Column generation solves it: a small linear programme mixes deterministic policies, and backward
induction under its prices finds the next one. Branch and bound then finds the best thresholds.
"""

import heapq
import math
from collections.abc import Sequence
from itertools import count, product

import numpy as np
import torch
from torch import Tensor

from riskrl.envs.table import Unsolvable
from riskrl.policies.agent import Agent
from riskrl.policies.lookup import Choices
from riskrl.problem import Problem
from riskrl.risk.base import Risk
from riskrl.solvers.agents import remembering_agent
from riskrl.solvers.mixture import best_mixture
from riskrl.solvers.model import Model, Solution
from riskrl.solvers.tree import Tree, unroll

_MOST_EDGES = 2_000_000
_MOST_BOXES, _MOST_COLUMNS = 200, 100  # of thresholds; and new policies for one programme
_PENALTY = 1e6  # on an excess over a limit, with all risks at a size of 1
_TOLERANCE, _ROUNDING = 1e-7, 1e-8
Box = list[tuple[float, float]]  # for each measure, a range of thresholds


def constrained_optimum(model: Model, problem: Problem) -> Solution:
    for risk in problem.measures:
        if risk.shortfall() is None and risk.exceedance() is None:
            raise Unsolvable(
                f"an optimum within limits needs measures in shortfall form or chance, and {risk} "
                "is neither; use mean, cvar, mean_cvar, entropic, mean_variance, variance or oce"
            )
    pairs = zip(problem.measures, problem.signals, strict=True)
    tracked = list(dict.fromkeys(signal for risk, signal in pairs if not risk.linear))
    if (tree := unroll(model, tracked, _MOST_EDGES)) is None:
        raise Unsolvable(
            f"an optimum within limits needs costs that are not continuous, and at most "
            f"{_MOST_EDGES:,} outcomes of all states and costs so far; train instead"
        )
    search = _Search(model, problem, tree, tracked)
    floor = search.run()
    if search.excess(search.best).max() > _ROUNDING:
        least = " and ".join(f"{x:.6g}" for x in search.best[1:])
        raise Unsolvable(f"no policy keeps the limits, and the nearest reaches {least}")
    error = max(search.best[0] - floor * search.sizes[0], 0)
    return Solution(float(search.best[0]), float(error) + model.truncation, find_agent=search.agent)


class _Search:
    """A column is a deterministic policy: for each measure, its weights on the measure's atoms.

    A mean has the one atom 1, and its weight is the mean itself.
    """

    def __init__(self, model: Model, problem: Problem, tree: Tree, tracked: list[str]) -> None:
        self.model, self.tree, self.risks = model, tree, problem.measures
        self.limits = np.array([x.limit for x in problem.constraints])
        ends = torch.cat([level.ends for level in tree])
        self.sizes = np.ones(len(self.risks))
        self.atoms: list[Tensor] = []
        self.places: dict[int, Tensor] = {}  # of each end among a measure's atoms
        self.paid: dict[int, list[Tensor]] = {}  # a mean's cost on each edge
        for i, (risk, signal) in enumerate(zip(self.risks, problem.signals, strict=True)):
            atoms = ends.new_ones(1)
            if risk.linear:
                paid = (model.costs(signal, level.edges, time) for time, level in enumerate(tree))
                self.paid[i] = list(paid)
            else:
                atoms, self.places[i] = ends[:, tracked.index(signal)].unique(return_inverse=True)
            self.atoms.append(atoms)
        self.columns: list[list[Tensor]] = [[] for _ in self.risks]
        self.origins: list[tuple[list[Tensor], np.ndarray]] = []  # each one's scores and prices
        self.best, self.value = np.zeros(len(self.risks)), math.inf
        self.tracked, self.shares = tracked, np.ones(1)  # of the columns, in the best mix

    def run(self) -> float:
        """Finds the `best` risks, and returns a lower bound on the scaled optimum."""
        whole = [
            _thresholds(risk, atoms) for risk, atoms in zip(self.risks, self.atoms, strict=True)
        ]
        scores = self._scores(whole, [sum(ends) / 2 for ends in whole])
        for prices in np.eye(len(self.risks)):
            self._add_best_response(scores, prices)
        risks = np.abs([self._risks(shares) for shares in np.eye(len(self.risks))]).max(0)
        self.sizes = np.maximum(risks, np.abs(np.append(0, self.limits)))
        self.sizes[self.sizes == 0] = 1
        order, boxes, floor = count(1), [(-math.inf, 0, whole)], math.inf
        for _ in range(_MOST_BOXES):
            if not boxes or boxes[0][0] >= self.value - self._tolerance:
                break
            box = heapq.heappop(boxes)[2]
            # Tangents lie below the losses, and with them a score is least at an end of its range.
            bound = min(self._solve(self._scores(box, at)) for at in product(*map(set, box)))
            if not (halves := self._halves(box, whole)):
                floor = min(floor, bound)
            for half in halves:
                heapq.heappush(boxes, (bound, next(order), half))
        return min(self.value, floor, *(bound for bound, *_ in boxes[:1]))

    @property
    def _tolerance(self) -> float:
        return _TOLERANCE * max(1, abs(self.value)) if self.value < math.inf else 0

    def excess(self, risks: np.ndarray) -> np.ndarray:
        return (risks[1:] - self.limits) / self.sizes[1:]

    def _halves(self, box: Box, whole: Box) -> list[Box]:
        """Along its widest range. A hinge is cut at an atom, since it has no other kinks."""
        widths = [(b - a) / (d - c or 1) for (a, b), (c, d) in zip(box, whole, strict=True)]
        for i in np.argsort(widths)[::-1]:
            (low, high), form = box[i], self.risks[i].shortfall()
            if not form or widths[i] < _ROUNDING:
                continue
            atoms, cut = self.atoms[i], (low + high) / 2
            if form.hinged:
                if not len(inside := atoms[(atoms > low) & (atoms < high)]):
                    continue
                cut = float(inside[(inside - cut).abs().argmin()])
            return [[*box[:i], part, *box[i + 1 :]] for part in ((low, cut), (cut, high))]
        return []

    def _scores(self, box: Box, thresholds: Sequence[float]) -> list[Tensor]:
        """Of each measure's atoms, by the loss's tangent at the middle of the box."""
        scores = []
        for risk, atoms, ends, at in zip(self.risks, self.atoms, box, thresholds, strict=True):
            form, middle = risk.shortfall(), sum(ends) / 2
            if form is None or form.linear:
                scores.append(risk(atoms.unsqueeze(-1)))
                continue
            tilt = (form.cash - form.slope(atoms - middle)) * (at - middle)
            scores.append(form.cash * middle + form.loss(atoms - middle) + tilt)
        return scores

    def _solve(self, scores: list[Tensor]) -> float:
        """A lower bound on the scaled optimum under these scores. It is exact unless it is high."""
        bound, limits, size = -math.inf, self.limits / self.sizes[1:], len(self.limits)
        for _ in range(_MOST_COLUMNS):
            pairs = zip(self.columns, scores, self.sizes, strict=True)
            rows = np.array([(torch.stack(c) @ s).numpy() / unit for c, s, unit in pairs])
            found = best_mixture(rows[0], rows[1:], limits, _PENALTY)
            if not found.success:
                raise Unsolvable("the measures' values span too many orders of magnitude")
            self._consider(found.x[:-size].clip(0))
            prices = -found.ineqlin.marginals
            least = self._add_best_response(scores, np.append(1, prices) / self.sizes)
            bound = max(bound, least - prices @ limits)
            if bound >= min(found.fun, self.value) - self._tolerance / 2:
                break
        return bound

    def _risks(self, shares: np.ndarray) -> np.ndarray:
        risks, used = [], np.flatnonzero(shares)
        for risk, atoms, columns in zip(self.risks, self.atoms, self.columns, strict=True):
            weights = sum((shares[i] * columns[i] for i in used), 0 * atoms)
            risks.append(float(risk(weights) if risk.linear else risk(atoms, weights)))
        return np.array(risks)

    def _consider(self, shares: np.ndarray) -> None:
        risks = self._risks(shares)
        value = (
            risks[0] / self.sizes[0]
            + _PENALTY * (self.excess(risks) - _ROUNDING / 10).clip(0).sum()
        )
        if value < self.value:
            self.best, self.value, self.shares = risks, value, shares

    def agent(self) -> Agent:
        used, plans = np.flatnonzero(self.shares), []
        for column in used:
            pairs = zip(self.tree, self._best_response(*self.origins[column])[1], strict=True)
            plans.append([Choices(level.states, level.paid, choice) for level, choice in pairs])
        shares, signals = self.shares[used] / self.shares.sum(), self.tracked or [self.model.signal]
        return remembering_agent(self.model.problem, signals, plans, shares.tolist())

    def _best_response(
        self, scores: list[Tensor], prices: np.ndarray
    ) -> tuple[Tensor, list[Tensor]]:
        """The first nodes' least priced sums of scores, and each level's actions for them."""
        model, tree = self.model, self.tree
        counts = [len(level.ends) for level in tree]
        nothing = scores[0].new_zeros(sum(counts))
        final = sum((prices[i] * scores[i][x] for i, x in self.places.items()), nothing).split(
            counts
        )
        values, choices = nothing[:0], []
        for time, (_, _, edges, _) in reversed(list(enumerate(tree))):
            outcomes = torch.cat([final[time], values])[edges.successor]
            for i, paid in self.paid.items():
                outcomes.add_(paid[time], alpha=prices[i] * float(scores[i]))
            values, choice = (
                edges.row.bincount(edges.prob * outcomes).view(-1, model.actions).min(1)
            )
            choices.append(choice)
        return values, choices[::-1]

    def _add_best_response(self, scores: list[Tensor], prices: np.ndarray) -> float:
        """That policy becomes a column. Returns its priced sum."""
        model, (values, choices) = self.model, self._best_response(scores, prices)
        self.origins.append((scores, prices))
        mass = start = model.table.start[model.layers[0]]
        ended, means = [], dict.fromkeys(self.paid, start.new_zeros(1))
        for time, ((_, _, edges, ends), choice) in enumerate(zip(self.tree, choices, strict=True)):
            taken = mass.new_zeros(len(mass), model.actions).scatter_(
                1, choice[:, None], mass[:, None]
            )
            flow = taken.flatten()[edges.row] * edges.prob
            means = {i: mean + flow @ self.paid[i][time] for i, mean in means.items()}
            reached, mass = edges.successor.bincount(flow).tensor_split([len(ends)])
            ended.append(reached)
        weights = means | {i: x.bincount(torch.cat(ended)) for i, x in self.places.items()}
        for i, column in enumerate(self.columns):
            column.append(weights[i])
        return float(start @ values)


def _thresholds(risk: Risk, atoms: Tensor) -> tuple[float, float]:
    """A range that holds the best one, under any policy."""
    if (form := risk.shortfall()) is None or form.linear:
        return 0.0, 0.0
    shift = 0.0 if form.hinged else form.where_slope(form.cash)
    return float(atoms[0]) - shift, float(atoms[-1]) - shift
