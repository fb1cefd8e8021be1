"""The static optimum by induction over (time, state, cost beyond the threshold) on a lattice.

One pass serves all thresholds. Two passes bracket the optimum, and they meet when the costs
share a grid:

- Above: a cost is split between its two neighbours on the lattice. That adds noise of mean zero,
  which cannot lower a convex loss. Beyond the lattice's ends, a chord bounds the loss.
- Below: a cost is rounded down or, if the loss is not monotone, the noise's price is taken off.
  Beyond the ends, Jensen's inequality bounds the loss.
"""

import math
from fractions import Fraction

import torch
from torch import Tensor

from riskrl.envs.table import check_size
from riskrl.policies.agent import Agent
from riskrl.policies.lookup import Choices
from riskrl.risk.shortfall import Shortfall
from riskrl.solvers.agents import remembering_agent
from riskrl.solvers.model import Model, Solution, weighted_sums

_WORK = 200_000_000  # edges over the horizon times points, for one pass
_MOST_CELLS = 4_000_000  # of any one array
_FEWEST_POINTS, _TRIAL_POINTS = 64, 256


def lattice_optimum(model: Model, form: Shortfall) -> Solution:
    most_outcomes = _WORK // _FEWEST_POINTS
    pairs = sum(map(len, model.layers)) * model.actions  # each has an outcome; quick to count
    check_size("outcomes or more over the horizon", pairs, most_outcomes)
    counts = [int(model.fan_out[model.pairs(states)].sum()) for states in model.layers]
    check_size("outcomes over the horizon", sum(counts), most_outcomes)
    passes = _Passes(model, form)
    widest = max(map(len, model.layers)) * model.actions
    most = max(_FEWEST_POINTS, min(_WORK // sum(counts), _MOST_CELLS // widest, 100_000))
    costs = model.table.cost[model.table.prob > 0]
    grid = common_step(costs) if model.discount == 1 else None
    largest = float(costs.abs().max()) or 1.0

    def lattice(reach: float, points: int, refine: bool) -> tuple[float, float, float]:
        low, high = min(passes.centre, 0) - reach, max(passes.centre, 0) + reach
        step = (high - low) / points
        if grid and grid >= step:
            step = grid / (math.floor(grid / step) if refine else 1)
        return low, high, step

    # Widen a coarse lattice until what lies beyond its ends stops mattering.
    reach = largest
    while reach < 2 * len(model.layers) * largest:
        trial = lattice(reach, min(most, _TRIAL_POINTS), refine=False)
        above, below = passes.run(*trial, above=True), passes.run(*trial, False, split=True)
        if above - below <= 1e-10 * (largest + abs(above)):
            break
        reach *= 2
    reach *= 1.25  # the coarse lattice's ends were rounded outwards

    for refine in (False, True):  # a finer lattice than the costs' own helps only a smooth loss
        final = lattice(reach, most, refine)
        above, below = passes.run(*final, above=True), passes.run(*final, above=False)
        if above - below <= 1e-10 * (largest + abs(above)) or final == lattice(reach, most, True):
            break

    def agent() -> Agent:
        choices: list[Choices] = []
        passes.run(*final, above=True, choices=choices)
        return remembering_agent(model.problem, [model.signal], [choices])

    return Solution(above, max(above - below, 0) + model.truncation, find_agent=agent)


def common_step(costs: Tensor) -> float | None:
    """The largest step of which every cost is a multiple, if there is a sensible one."""
    sizes = costs.abs().unique()
    sizes = sizes[sizes > 1e-12 * sizes[-1]]
    if not 0 < len(sizes) < 10_000:
        return None
    ratios = [Fraction(ratio).limit_denominator(1000) for ratio in (sizes / sizes[0]).tolist()]
    parts = math.lcm(*(ratio.denominator for ratio in ratios))
    step = float(sizes[0]) / min(parts, 10**6)
    return step if ((sizes / step - (sizes / step).round()).abs() < 1e-7).all() else None


class _Passes:
    def __init__(self, model: Model, form: Shortfall) -> None:
        self.model, self.form = model, form
        self.bottom = form.where_slope(0)
        self.monotone = bool(form.slope(model.table.start.new_tensor(-1e12)) >= 0)
        # What is still to be paid, from each time and state: the best mean, the least, the most.
        self.mean = model.least_means
        self.least = model.induct(lambda z, p, _: z.masked_fill(p == 0, math.inf).amin(-1))
        self.most = model.induct(
            lambda z, p, _: z.masked_fill(p == 0, -math.inf).amax(-1), torch.amax
        )
        self.centre = form.where_slope(form.cash) - float(model.table.start @ self.mean[0][:-1])

    def _loss(self, excess: Tensor) -> Tensor:
        return self.form.loss(excess).clamp(max=1e200)

    def _beyond(self, time: int, states: Tensor, excess: Tensor, above: bool) -> Tensor:
        """A bound on the value that needs no induction: [states, points]."""
        mean, least, most = (x[time][states, None] for x in (self.mean, self.least, self.most))
        if not above:
            return self._loss((excess + most).clamp(max=self.bottom).maximum(excess + mean))
        share = ((mean - least) / (most - least)).nan_to_num(0).clamp(0, 1)
        return (1 - share) * self._loss(excess + least) + share * self._loss(excess + most)

    def run(
        self,
        low: float,
        high: float,
        step: float,
        above: bool,
        split: bool = False,
        choices: list[Choices] | None = None,
    ) -> float:
        """A bound from one side. `split` leaves rounding out, to show what the ends alone cost.
        The best `choices` are listed, if that is given."""
        model, form = self.model, self.form
        first, last = math.floor(low / step), math.ceil(high / step)
        pad = math.ceil(float((model.table.cost.abs() + model.table.slack).max()) / step) + 2
        padded = step * torch.arange(first - pad, last + pad + 1, dtype=torch.float64)
        excess, ended, rigorous = padded[pad:-pad], self._loss(padded), not (above or split)
        curvature = 0.0
        if rigorous:  # the best threshold may lie between points, where the loss sags
            sag = (ended[1:] + ended[:-1] - 2 * self._loss(padded[1:] - step / 2)).relu()
            ended = ended - torch.cat([sag[:1], sag]).maximum(torch.cat([sag, sag[-1:]]))
            curvature = 0.0 if self.monotone else 2 * float(sag.max()) / step**2

        values, following = ended.unsqueeze(0), model.layers[0][:0]
        for time, states in reversed(list(enumerate(model.layers))):
            pairs = model.pairs(states)
            edges = model.edges(pairs, time)
            source = torch.searchsorted(following, edges.successor, right=True)  # END reads row 0
            rounds_down = rigorous and self.monotone
            position = (edges.cost - rounds_down * edges.slack) / step
            shift = (position + 1e-7).floor()
            part = (position - shift) * (position - shift > 1e-7) * (not rounds_down)
            noise = edges.prob * (part * (1 - part) * step**2 + edges.slack.square() / 4)

            # A cost shifts the row of `values` that follows it: each shift is one window.
            starts = source * len(padded) + pad + shift.long()
            windows = values.flatten().unfold(0, len(excess), 1)
            shares = edges.prob.unsqueeze(-1) * torch.stack([1 - part, part], 1)
            edge, side = shares.nonzero().T
            totals = weighted_sums(
                windows, starts[edge] + side, shares[edge, side], edges.row[edge]
            )
            totals -= curvature * noise.new_zeros(len(pairs), 1).index_add(
                0, edges.row, noise[:, None]
            )
            totals = totals.view(len(states), model.actions, -1)
            if choices is not None:
                choices.insert(0, _turns(states, excess, model.best_actions(time, states, totals)))
            ends = [self._beyond(time, states, x, above) for x in (padded[:pad], padded[-pad:])]
            values = torch.cat(
                [ended.unsqueeze(0), torch.cat([ends[0], totals.amin(1), ends[1]], 1)]
            )
            following = states

        # Below, the pads stand for all thresholds beyond the ends: their bound only rises outwards.
        scores = model.table.start[following] @ values[1:] - form.cash * padded
        for listed in choices or ():
            listed.paid.sub_(padded[scores.argmin()])
        return float(scores.min())


def _turns(states: Tensor, excess: Tensor, actions: Tensor) -> Choices:
    """Of [states, points] actions, those at the first point and on both sides of each change."""
    changes = actions.diff() != 0
    kept = torch.cat([actions[:, :1] >= 0, changes], 1)
    kept[:, :-1] |= changes
    row, point = kept.nonzero().T
    return Choices(states[row], excess[point].unsqueeze(-1), actions[kept])
