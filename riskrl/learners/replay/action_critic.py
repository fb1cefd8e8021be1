"""A network that learns the distribution of an outcome, given the state and the action."""

from functools import partial
from typing import NamedTuple

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.special import ndtri

from riskrl.data.spaces import categories
from riskrl.learners.optim import MakeStepper
from riskrl.policies.encoder import Encoder
from riskrl.policies.policy import Body, Network, Policy

MINIBATCH = 256


class Belief(NamedTuple):
    """About n outcomes."""

    mean: Tensor
    spread: Tensor  # the mean distance from it
    value: Tensor  # one more expectation, of the learner's choosing
    atoms: Tensor  # [n, atoms]


class _WithSines(nn.Module):
    """The body also sees waves in learnt directions: risk bends sharply along lines of its own."""

    def __init__(self, body: Body, gain: float, inputs: int) -> None:
        super().__init__()
        self.gain = gain
        self.directions, self.body = nn.Linear(inputs, 32), body(inputs + 32)

    def forward(self, features: Tensor) -> Tensor:
        waves = self.gain * (6 * self.directions(features)).sin()
        return self.body(torch.cat([features, waves], 1))


class ActionCritic(nn.Module):
    """Any `atoms` are learnt by quantile regression (Dabney et al., 2018), and are even or
    `crowded` in the tails.

    The network gives a mean, a log spread, and all else in units of that spread. So an almost sure
    outcome is learnt as precisely as a wild one, and far quantiles settle as fast as the median.
    """

    levels: Tensor
    weights: Tensor
    unit: Tensor
    value_weight = 0.03  # in its loss, against 1 for the mean
    most_error = 300  # spreads, after weighting

    def __init__(
        self,
        policy: Policy,
        stepper: MakeStepper,
        atoms: int = 0,
        crowded: bool = False,
        sines: float = 1.0,
    ) -> None:
        super().__init__()
        edges = torch.linspace(0, 1, atoms + 1, dtype=torch.float64)
        edges = (1 - (torch.pi * edges).cos()) / 2 if crowded else edges
        levels = (edges[1:] + edges[:-1]).float().unsqueeze(-1) / 2
        self.register_buffer("weights", edges.diff(), persistent=False)
        self.register_buffer("levels", levels, persistent=False)
        self.register_buffer("unit", torch.zeros((), dtype=torch.float64))
        # A discrete action enters as a number too, since its neighbours are often alike.
        self.twice = isinstance(policy.action_space, spaces.Discrete | spaces.MultiDiscrete)
        columns = categories(policy.action_space)
        self.encoder = Encoder(columns + [0] * len(columns) * self.twice, [])
        self.network = Network(
            partial(_WithSines, policy.body, sines),
            policy.encoder.size + self.encoder.size,
            3 + atoms,
        )
        self.network.bias.data[3:] = ndtri(levels).asinh()
        self.to(policy.cost_unit.device)
        self.optimizer = stepper(self.network.parameters())

    def fit_actions(self, actions: Tensor, settled: bool) -> None:
        self.encoder.fit(self._columns(actions), settled)

    def pairs(self, features: Tensor, actions: Tensor) -> Tensor:
        return torch.cat([features, self.encoder(self._columns(actions))], 1)

    def every_pair(self, features: Tensor, actions: Tensor) -> Tensor:
        """[n, size] features with each of [m, n, ...] actions -> [m * n, size]"""
        return self.pairs(features.repeat(len(actions), 1), actions.flatten(0, 1))

    @torch.no_grad()
    def forward(self, pairs: Tensor, atoms: bool = True) -> Belief:
        outputs = self.network(pairs, None if atoms else 3).double()
        mean, spread = self.unit * outputs[0], self.unit * _spread(outputs)
        shape = outputs[3:].clamp(-12, 12).sinh()
        return Belief(mean, spread, mean + spread * outputs[2], (mean + spread * shape).T)

    def learn(
        self, pairs: Tensor, outcomes: Tensor, rate: float, values: Tensor, weights: Tensor
    ) -> None:
        """From [n] outcomes, targets for the `value`, and importance weights."""
        if self.unit == 0:
            self.unit.copy_(outcomes.abs().mean())
        self._follow(outcomes * weights)
        unit = self.unit.where(self.unit > 0, 1)
        columns = pairs, (outcomes / unit).float(), (values / unit).float(), weights.float()
        for rows, outcome, value, weight in zip(
            *(x.split(MINIBATCH) for x in columns), strict=True
        ):
            outputs = self.network(rows)
            with torch.no_grad():  # each output's slope is simpler than its loss
                mean, spread, most = outputs[0], _spread(outputs), self.most_error / weight
                errors = ((outcome - mean) / spread).clamp(-most, most)
                below = (errors.asinh() < outputs[3:]).float()
                miss = (outputs[2] - self._beyond(value, mean) / spread).clamp(-most, most)
                moments = [-errors, 0.3 * (1 - errors.abs()), self.value_weight * miss]
                pinball = (below - self.levels) / (self.levels * (1 - self.levels)).sqrt()
                slopes = torch.cat([torch.stack(moments), 0.3 / max(1, len(below)) * pinball])
            self.optimizer.step((weight * slopes * outputs).sum() / (10 * len(rows)), rate)

    def _beyond(self, value: Tensor, mean: Tensor) -> Tensor:
        """How far a target for the value lies beyond the mean."""
        return value - mean

    @torch.no_grad()
    def _follow(self, outcomes: Tensor) -> None:
        """Adapt the unit to the outcomes' size, leaving the predictions as they are."""
        if (size := outcomes.abs().mean()) > 0:
            ratio = (size / self.unit).clamp(0.5, 2) ** 0.05
            self.network.weight[0] /= ratio
            self.network.bias[0] /= ratio
            self.network.bias[1] -= ratio.log()
            self.unit.mul_(ratio)

    def _columns(self, actions: Tensor) -> Tensor:
        return actions.float().view(len(actions), -1).repeat(1, 1 + self.twice)


def _spread(outputs: Tensor) -> Tensor:
    return nn.functional.softplus(outputs[1]) + 1e-3
