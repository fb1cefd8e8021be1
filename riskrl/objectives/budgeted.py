"""A static risk, and any constraint, as the expected loss of an ordinary decision problem.

Each episode has a context: a budget, and the level of the constraint's multiplier. One policy
learns all contexts, and trial episodes pick among them afterwards.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from riskrl.data.batch import Batch
from riskrl.objectives.budgets import Budgets
from riskrl.objectives.multiplier import Multiplier
from riskrl.objectives.surrogate import InfluenceLoss, Loss, ShortfallLoss
from riskrl.policies.actor import Plan
from riskrl.problem import Problem
from riskrl.risk.base import WeightedSum

_LEVEL_SPREAD = 0.3  # of the multiplier's level among episodes
_LEVEL_TRIALS = (0, 4, 1, -1, 0.5, -0.5, 2, -2)  # added to it in the trials; the safest comes early
_GRID = 48  # budgets among which the best is sought
_FIRST_STATES = 32  # over which a budget's value is averaged
_RECENT, _RECENT_BATCHES = 4096, 8  # bounds on the totals that an influence function is taken at
_LAX = 0.12, 0.3  # shares of the way from the best budget to the worst total
_AMBITIOUS = 0.12, 0.55, 0.3  # and to the best total
_PLANS, _OTHER_BUDGETS = 32, 10
_LIMITED = 9  # budgets that are tried under a constraint, each at every level


class BudgetedObjective(nn.Module):
    """The loss is the Lagrangian. It is `exact` if one threshold serves all of its measures."""

    recent: Tensor  # totals of episodes near the best budget, newest first; then NaN

    def __init__(self, problem: Problem, uniform: float = 0.0) -> None:
        super().__init__()
        self.risks, constraint = problem.measures, problem.constraint
        self.multiplier = Multiplier(problem.risk, constraint) if constraint else None
        self.exact = WeightedSum(self.risks, [1.0] * len(self.risks)).shortfall() is not None
        self.losses: list[Loss] = [
            ShortfallLoss(form)
            if (form := risk.shortfall()) and (self.exact or form.linear)
            else InfluenceLoss(risk)
            for risk in self.risks
        ]
        self.stored, self.budgets = nn.ModuleList(self.losses), Budgets(uniform)
        self._monotone = [risk.monotone for risk in self.risks]
        self.register_buffer("recent", torch.full((_RECENT,), torch.nan, dtype=torch.float64))

    @property
    def level(self) -> Tensor:
        return self.multiplier.level if self.multiplier else torch.zeros_like(self.budgets.centre)

    def loss(self, excess: Tensor, level: Tensor) -> Tensor:
        return self._sum(level, (loss(excess) for loss in self.losses))

    def expected_loss(self, excess: Tensor, width: Tensor, level: Tensor) -> Tensor:
        """If logistic noise of that `width` is yet to be added to the excess."""
        return self._sum(level, (loss.expected(excess, width) for loss in self.losses))

    def usual_slope(self, level: Tensor) -> Tensor:
        """About the loss's mean slope under the best budget. It is 1 for most measures."""
        spread = self.budgets.spread.clamp(min=1e-100)
        points = torch.stack([-spread, 0 * spread, spread])
        slopes = (
            loss.cash if monotone and loss.cash else loss(points).diff().abs().max() / spread
            for loss, monotone in zip(self.losses, self._monotone, strict=True)
        )
        return self._sum(level, slopes).clamp(min=1e-100)

    def draw(self, count: int) -> Tensor:
        """[count, 2] contexts."""
        place, tilt = torch.rand(2, count, dtype=torch.float64, device=self.recent.device)
        spread = _LEVEL_SPREAD if self.multiplier else 0.0
        return torch.stack([self.budgets.at(place), self.level + spread * tilt.logit(1e-3)], 1)

    def observe(self, contexts: Tensor, totals: Tensor) -> None:
        """Adapt to a batch, before its losses are asked for."""
        budgets = self.budgets
        budgets.observe(totals)
        if self.exact:
            if budgets.batches == 1:  # the threshold that suits these totals
                grid = totals[:_GRID]
                losses = self.loss(totals[:_RECENT] - grid.unsqueeze(-1), self.level)
                budgets.move_towards(self._best(grid, losses.mean(-1)))
            return
        distance = (contexts[:, 0] - budgets.centre).abs()
        near = totals[distance <= distance.median()]
        self.recent.copy_(torch.cat([near, self.recent])[:_RECENT])
        reference = self.recent[: max(_RECENT_BATCHES * len(near), _GRID)]
        reference = reference[reference.isfinite()]
        budgets.move_towards(reference.median())
        for loss in self.losses:
            if isinstance(loss, InfluenceLoss):
                loss.fit(reference, budgets.centre, 2 * budgets.ends.diff()[0])

    @torch.no_grad()
    def aim(self, batch: Batch, value: Callable[[Tensor, Tensor], Tensor]) -> None:
        """Move towards the best threshold. `value` gives the expected loss of first observations,
        each with its excess."""
        if self.exact:
            obs, grid = batch.obs[batch.starts[:_FIRST_STATES]], self.budgets.grid(_GRID)
            values = value(obs.repeat(_GRID, 1), -grid.repeat_interleave(len(obs)))
            self.budgets.move_towards(self._best(grid, values.view(_GRID, -1).mean(1)))

    def plans(self) -> list[Plan]:
        """The best context first, and then others from near to far."""
        budgets, level = self.budgets, float(self.level)
        # Van der Corput's sequence: however few are tried, they cover the distribution evenly.
        places = [int(f"{i:08b}"[::-1], 2) / 256 for i in range(2, _PLANS)]
        near = budgets.at(budgets.centre.new_tensor(places)).tolist()
        # A lax budget keeps a policy well away from where it would begin to gamble.
        lax = [float(budgets.centre.lerp(budgets.ends[1], x)) for x in _LAX]
        # Without its exploration noise, a policy may keep a far tighter budget than in training.
        tight = [float(budgets.centre.lerp(budgets.ends[0], x)) for x in _AMBITIOUS]
        tried = [float(budgets.centre), lax[0], tight[0], tight[1], lax[1], tight[2], *near]
        tilts: tuple[float, ...] = (0,)
        if self.multiplier:
            tried, tilts = [*tried[:2], *near][:_LIMITED], _LEVEL_TRIALS
        return [Plan([[budget, level + x]]) for budget in dict.fromkeys(tried) for x in tilts]

    def other_budgets(self) -> list[float]:
        """From lax to ambitious, at every order of magnitude of distance from the best."""
        centre, (low, high) = self.budgets.centre, self.budgets.ends
        places = torch.linspace(0, 1, _OTHER_BUDGETS, dtype=torch.float64, device=centre.device)
        lax, ambitious = centre.lerp(high, places[1::2]), centre.lerp(low, 100.0**-places)
        return list(dict.fromkeys(torch.cat([lax, ambitious]).tolist()))

    def start_at(self, budget: float, level: float) -> None:
        self.budgets.centre.fill_(budget)
        self.budgets.ends.fill_(budget)
        if self.multiplier:
            self.multiplier.level.fill_(level)
            self.multiplier.integral.fill_(level)

    def metrics(self) -> dict[str, float]:
        metrics = {"budget/centre": self.budgets.centre.item()}
        if self.multiplier:
            metrics["constraint/multiplier"] = self.multiplier.value()
        return metrics

    def _best(self, budgets: Tensor, values: Tensor) -> Tensor:
        """In shortfall form, the risk is the least of cash * budget + expected loss."""
        cash = self._sum(self.level, (loss.cash for loss in self.losses))
        return budgets[(cash * budgets + values).argmin()]

    def _sum(self, level: Tensor, terms: Iterator[Tensor | float]) -> Tensor:
        if self.multiplier is None:
            return torch.as_tensor(next(terms), dtype=torch.float64, device=level.device)
        first, second = (w * x for w, x in zip(self.multiplier.weights(level), terms, strict=True))
        return first + second
