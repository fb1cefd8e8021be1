"""Nested risk on `stat_arb`, by backward induction on a grid of prices and inventories."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.special import ndtri

from riskrl.envs.builtin.stat_arb import LARGEST_STOCK, StatArb
from riskrl.risk.base import Risk
from riskrl.solvers.model import Solution

Trader = Callable[[int, Tensor], Tensor]  # (time, [n, 2] observations) -> [n] orders


def grid_value(env: StatArb, risk: Risk, discount: float, trader: Trader | None = None) -> Solution:
    """Of a policy, or else the optimum. The error is the change from a grid half as fine."""
    coarse, fine = (_induct(env, risk, discount, trader, points) for points in (30, 60))
    return Solution(fine, abs(fine - coarse))


def _induct(env: StatArb, risk: Risk, discount: float, trader: Trader | None, points: int) -> float:
    even = torch.linspace(-1, 1, 2 * points + 1, dtype=torch.float64)
    prices = 1 + 5.5 * env.spread * even
    stocks = LARGEST_STOCK * (4 * even).sinh() / (4 * even[-1]).sinh()  # finest near 0
    # The mean of a normal draw within each of `points` equally likely bins.
    edges = ndtri(torch.linspace(0, 1, points + 1, dtype=torch.float64))
    normal = -(-edges.square() / 2).exp().diff() * points / (2 * torch.pi) ** 0.5
    moved = env.move(prices.unsqueeze(-1), normal)
    left, share = _cell(prices, moved)
    gains = (moved - prices.unsqueeze(-1)).unsqueeze(-1) * stocks

    later = (env.penalty * stocks.square()).expand(len(prices), -1)
    for time in reversed(range(env.horizon)):
        # A trade's own cost is sure, so the risk depends only on the price and what is then held.
        outcomes = later[left].lerp(later[left + 1], share.unsqueeze(-1)) - gains
        holding = risk(outcomes.transpose(1, 2))
        if trader is None:
            orders = (stocks - stocks.unsqueeze(-1)).expand(len(prices), -1, -1)
        else:
            orders = trader(time, torch.cartesian_prod(prices, stocks)).view(*later.shape, 1)
        held, cost = env.trade(stocks.unsqueeze(-1), orders)
        low, part = _cell(stocks, held.flatten(1))
        rest = holding.gather(1, low).lerp(holding.gather(1, low + 1), part)
        values = (cost + rest.view_as(cost)).amin(-1)
        later = discount * values
    return float((-(5.5 * even).square() / 2).softmax(0) @ values[:, points])


def _cell(knots: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    left = (torch.searchsorted(knots, x.contiguous()) - 1).clamp(0, len(knots) - 2)
    return left, (x - knots[left]) / (knots[left + 1] - knots[left])
