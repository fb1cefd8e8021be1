"""The exact distribution of a policy's total cost, by pushing probability forwards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from riskrl.envs.table import END
from riskrl.solvers.model import Model, merge

Chooser = Callable[[int, Tensor, Tensor], Tensor]  # (time, states, costs so far) -> [n, A] chances

_ATOMS_IN_ALL = 3_000_000  # over the horizon; past that, close costs are merged
_NEGLIGIBLE = 1e-30


@dataclass(frozen=True)
class Distribution:
    """Ascending `costs` and their `weights`.

    `error` is 0 unless costs had to be rounded. It is then the mean distance that they moved, which
    bounds the error of the mean for a policy that does not read its cost so far.
    """

    costs: Tensor
    weights: Tensor
    error: float = 0.0


def policy_distribution(model: Model, choose: Chooser) -> Distribution:
    states = model.layers[0]
    mass = model.table.start[states]
    spent, ended, error = torch.zeros_like(mass), [], 0.0
    most = _ATOMS_IN_ALL // max(len(model.layers), 10)
    for time in range(len(model.layers)):
        flow = mass.unsqueeze(-1) * choose(time, states, spent)
        atom, action = (flow > _NEGLIGIBLE).nonzero().T
        pairs, flow = states[atom] * model.actions + action, flow[atom, action]
        parts = []
        size = max(1, 1_000_000 // int(model.fan_out.max()))  # bounds the memory
        for rows in torch.arange(len(pairs)).split(size):
            edges = model.edges(pairs[rows], time)
            weights = flow[rows][edges.row] * edges.chance
            *part, moved = _pooled(
                edges.successor, spent[atom[rows]][edges.row] + edges.cost, weights, most
            )
            parts.append(part)
            error += moved + float(weights @ edges.slack)
        states, spent, mass = (torch.cat(column) for column in zip(*parts, strict=True))
        if len(parts) > 1:
            states, spent, mass, moved = _pooled(states, spent, mass, most)
            error += moved
        ended.append((spent[states == END], mass[states == END]))
        going = (states != END) & (mass > _NEGLIGIBLE)
        states, spent, mass = states[going], spent[going], mass[going]
        if not len(states):
            break
    return _joined(ended, error)


def mixture(parts: Sequence[Distribution], shares: Sequence[float]) -> Distribution:
    pairs = list(zip(parts, shares, strict=True))
    atoms = [(part.costs, share * part.weights) for part, share in pairs if share > 0]
    return _joined(atoms, sum(share * part.error for part, share in pairs))


def _joined(atoms: list[tuple[Tensor, Tensor]], error: float) -> Distribution:
    costs, weights = (torch.cat(column) for column in zip(*atoms, strict=True))
    _, costs, weights, _ = _pooled(torch.zeros_like(costs).long(), costs, weights, len(costs))
    return Distribution(costs, weights / weights.sum(), error)


def _pooled(
    states: Tensor, spent: Tensor, mass: Tensor, most: int
) -> tuple[Tensor, Tensor, Tensor, float]:
    """Equal atoms, or close ones if there are too many, at their mean; and how far they moved."""
    exact = resolution = 1e-12 * float(spent.abs().max()) or 1.0
    number, count = merge(states, spent, resolution)
    while count > most and resolution < 1e13 * exact:
        resolution = max(2 * resolution, float(spent.max() - spent.min()) / most) * count / most
        number, count = merge(states, spent, resolution)
    total = mass.new_zeros(count).index_add(0, number, mass)
    anchor = mass.new_zeros(count).scatter_(0, number, spent)  # keeps equal costs exact
    mean = (
        anchor
        + torch.zeros_like(total).index_add(0, number, mass * (spent - anchor[number])) / total
    )
    moved = float(mass @ (spent - mean[number]).abs()) if resolution > exact else 0.0
    return states.new_zeros(count).scatter_(0, number, states), mean, total, moved
