"""The static optimum when few (state, cost so far) pairs can be reached: exact for any costs.

For a threshold b, the least E[loss(Z - b)] is an ordinary backward induction over those pairs
(Bauerle and Ott, 2011). Branch and bound then finds the best b.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from riskrl.envs.table import END
from riskrl.policies.agent import Agent
from riskrl.policies.lookup import Choices
from riskrl.risk.shortfall import Shortfall
from riskrl.solvers.agents import remembering_agent
from riskrl.solvers.model import Edges, Model, Solution, merge, weighted_sums

_MOST_EDGES = 400_000
_MOST_INTERVALS = 64


class Level(NamedTuple):
    """One time. The edges' successors number the nodes that follow, those that end coming first."""

    states: Tensor  # of its nodes
    paid: Tensor  # [nodes, signals] their costs so far
    edges: Edges
    ends: Tensor  # [ends, signals] totals


Tree = list[Level]


def unroll(model: Model, signals: list[str], most_edges: int = _MOST_EDGES) -> Tree | None:
    """With the costs so far of those signals. None if it is too large, or a cost is continuous."""
    states = model.layers[0]
    cost_so_far = model.table.start.new_zeros(len(states), len(signals))
    tree, size = [], 0
    for time in range(len(model.layers)):
        pairs = model.pairs(states)
        size += int(model.fan_out[pairs].sum())
        if size > most_edges or (edges := model.edges(pairs, time)).slack.any():
            return None
        after = cost_so_far[edges.row // model.actions]
        distinct, node = edges.successor.unique(return_inverse=True)
        count = len(distinct)
        for column, signal in zip(after.T, signals, strict=True):
            column.add_(model.costs(signal, edges, time))
            node, count = merge(node, column, 1e-12 * float(column.abs().max()) or 1.0)
        nodes = states, cost_so_far
        states = node.new_zeros(count).scatter_(0, node, edges.successor)
        cost_so_far = after.new_zeros(count, len(signals)).index_copy_(0, node, after)
        tree.append(Level(*nodes, edges._replace(successor=node), cost_so_far[states == END]))
        states, cost_so_far = states[states != END], cost_so_far[states != END]
    return tree


def tree_optimum(model: Model, tree: Tree, form: Shortfall) -> Solution:
    totals = torch.cat([level.ends for level in tree]) - form.where_slope(form.cash)
    low, high = totals.min().view(1), totals.max().view(1)
    best, floor, threshold = torch.inf, torch.inf, low
    for _ in range(60):
        middle, half = (low + high) / 2, (high - low) / 2

        # Tangents lie below the loss, and with them the value is concave in b: least at an end.
        def scores(total: Tensor, middle: Tensor = middle, half: Tensor = half) -> Tensor:
            score = form.cash * middle + form.loss(total - middle)
            tilt = (form.cash - form.slope(total - middle)) * half
            return torch.cat([score, score - tilt, score + tilt], 1).nan_to_num(-1e300, 1e300)

        value, left, right = _least_mean(model, tree, scores).chunk(3)
        if value.min() < best:
            best, threshold = float(value.min()), middle[value.argmin()]
        bound = left.minimum(right)
        order = bound.argsort()
        order = order[bound[order] < best - 1e-13 * abs(best)]
        floor = min([floor, *bound[order[_MOST_INTERVALS:]].tolist()])
        if not len(open_ := order[:_MOST_INTERVALS]):
            break
        low, high = torch.cat([low[open_], middle[open_]]), torch.cat([middle[open_], high[open_]])

    def agent() -> Agent:
        choices: list[Choices] = []
        _least_mean(model, tree, lambda total: form.loss(total - threshold), choices)
        return remembering_agent(model.problem, [model.signal], [choices])

    return Solution(best, max(best - floor, 0) + model.truncation, find_agent=agent)


def _least_mean(
    model: Model,
    tree: Tree,
    scores: Callable[[Tensor], Tensor],
    choices: list[Choices] | None = None,
) -> Tensor:
    """The least expected score of the total, for each column of scores. The first column's
    `choices` are listed, if that is given."""
    values = scores(model.table.start.new_zeros(0, 1))
    for time, (states, paid, edges, ends) in reversed(list(enumerate(tree))):
        following = torch.cat([scores(ends), values])
        sums = weighted_sums(following, edges.successor, edges.prob, edges.row)
        sums = sums.view(-1, model.actions, following.shape[1])
        if choices is not None:
            choices.insert(0, Choices(states, paid, model.best_actions(time, states, sums)[:, 0]))
        values = sums.amin(1)
    return model.table.start[model.layers[0]] @ values
