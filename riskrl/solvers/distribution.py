"""The exact distribution of a policy's total cost, by pushing probability forwards."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from riskrl.envs.table import END, NeverEnds
from riskrl.solvers.model import Model, merge

Chooser = Callable[[int, Tensor, Tensor], Tensor]  # (time, states, costs so far) -> [n, A] chances

_OUTCOMES_IN_ALL = 6_000_000  # followed over the horizon; past that, close costs are merged
_NEGLIGIBLE = 1e-30
_MOST_CUT = 1e-12  # the chance of an episode that outlasts a limit of riskrl's own


@dataclass(frozen=True)
class Distribution:
    """Ascending `costs` and their `weights`.

    `error` is 0 unless costs had to be rounded. It is then the mean distance that they moved in
    all. Rounding narrows a distribution: CVaR may be too low by up to `error / tail`, and by more
    if the policy reads its cost so far.
    """

    costs: Tensor
    weights: Tensor
    error: float = 0.0


def policy_distribution(model: Model, choose: Chooser) -> Distribution:
    states = model.layers[0]
    mass = model.table.start[states]
    cost_so_far, ended, error = torch.zeros_like(mass), [], 0.0
    most = _OUTCOMES_IN_ALL // max(len(model.layers), 10)
    for time in range(len(model.layers)):
        pairs, paid, flow = _choices(model, choose, time, states, cost_so_far, mass)
        if (outcomes := int(model.fan_out[pairs].sum())) > most:
            pairs, paid, flow, moved = _pooled(pairs, paid, flow, len(pairs) * most // outcomes)
            error += moved
        edges = model.edges(pairs, time, ending=not model.open_ended)
        mass = flow[edges.row] * edges.prob
        error += float(mass @ edges.slack)
        atoms = most * len(states) / outcomes  # as many as the next step can be expected to follow
        states, cost_so_far, mass, moved = _pooled(
            edges.successor, paid[edges.row] + edges.cost, mass, atoms
        )
        error += moved
        ended.append((cost_so_far[states == END], mass[states == END]))
        not_done = (states != END) & (mass > _NEGLIGIBLE)
        states, cost_so_far, mass = states[not_done], cost_so_far[not_done], mass[not_done]
        if not len(states):
            break
    if mass.sum() > _MOST_CUT:
        raise NeverEnds(model.horizon)
    return _joined(ended, error)


def _choices(
    model: Model, choose: Chooser, time: int, states: Tensor, cost_so_far: Tensor, mass: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The state-action pairs that the policy takes, with their costs so far and their chances."""
    flow = mass.unsqueeze(-1) * choose(time, states, cost_so_far)
    atom, action = (flow > _NEGLIGIBLE).nonzero().T
    return states[atom] * model.actions + action, cost_so_far[atom], flow[atom, action]


def mixture(parts: Sequence[Distribution], shares: Sequence[float]) -> Distribution:
    pairs = list(zip(parts, shares, strict=True))
    atoms = [(part.costs, share * part.weights) for part, share in pairs if share > 0]
    return _joined(atoms, sum(share * part.error for part, share in pairs))


def _joined(atoms: list[tuple[Tensor, Tensor]], error: float) -> Distribution:
    costs, weights = (torch.cat(column) for column in zip(*atoms, strict=True))
    costs, weights = costs[weights > 0], weights[weights > 0]
    _, costs, weights, _ = _pooled(torch.zeros_like(costs).long(), costs, weights)
    return Distribution(costs, weights / weights.sum(), error)


def _pooled(
    states: Tensor, cost_so_far: Tensor, mass: Tensor, most: float = math.inf
) -> tuple[Tensor, Tensor, Tensor, float]:
    """Equal atoms, or close ones if there are too many, at their mean; and how far they moved."""
    number, count = merge(states, cost_so_far, 1e-12 * float(cost_so_far.abs().max()) or 1.0)
    rounded = count > most and cost_so_far.min() < cost_so_far.max()
    if rounded:  # levels are finest where the mass is, and each state gets at least a few
        deviation = cost_so_far - mass @ cost_so_far / mass.sum()
        place = (deviation / (mass @ deviation.abs() / mass.sum()).clamp(min=1e-100)).asinh()
        levels = max(most / len(states.unique()), 16)
        number, count = merge(states, place, float(place.max() - place.min()) / levels)
    total = mass.new_zeros(count).index_add(0, number, mass)
    anchor = mass.new_zeros(count).scatter_(0, number, cost_so_far)  # keeps equal costs exact
    mean = (
        anchor
        + torch.zeros_like(total).index_add(0, number, mass * (cost_so_far - anchor[number]))
        / total
    )
    moved = float(mass @ (cost_so_far - mean[number]).abs()) if rounded else 0.0
    return states.new_zeros(count).scatter_(0, number, states), mean, total, moved
