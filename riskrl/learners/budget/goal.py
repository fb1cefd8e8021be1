"""A static risk, and any constraint, as per-step costs of an ordinary decision problem.

Each episode gets a context: a budget, and the level of the constraint's multiplier. One policy
learns all contexts, and the best of them is picked afterwards.
"""

import torch
from torch import Tensor, nn

from riskrl.evaluation import estimate
from riskrl.learners.budget.budgets import BINS, Budgets
from riskrl.learners.budget.curves import interpolate
from riskrl.learners.budget.lagrangian import Lagrangian
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.rollout import Steps

_NEAR_SHARE = 0.75  # of the episodes, from half way on
_LEAD = 0.35  # exploring costs most under ambitious budgets, so the centre lags the best one
_TILT = 0.3  # the spread of the multiplier's level among episodes
_LOUDEST = 2.5  # the log of the most weight that a budget gets over the centre's


class Goal(nn.Module):
    knots: Tensor  # budgets,
    log_scales: Tensor  # and the size of the loss under each

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.discount = problem.discount
        self.lagrangian, self.budgets = Lagrangian(problem), Budgets()
        self.budgeted = self.lagrangian.budgeted
        for name in ("knots", "log_scales"):
            self.register_buffer(name, torch.zeros(BINS, dtype=torch.float64))

    def best_context(self) -> list[float]:
        return [self.budgets.centre.item(), self.lagrangian.level.item()]

    def metrics(self) -> dict[str, float]:
        metrics = {"budget/centre": self.budgets.centre.item()} if self.budgeted else {}
        if multiplier := self.lagrangian.multiplier:
            metrics["constraint/multiplier"] = multiplier.value()
        return metrics

    def set_cost_unit(self, policy: Policy) -> None:
        if self.budgeted and self.budgets.width > 0:
            policy.cost_unit.copy_(self.budgets.width / 1000)

    def draw(self, count: int, progress: float) -> Tensor:
        """[count, 2] contexts, drawn ever more often near the best one."""
        budgets, lagrangian = self.budgets, self.lagrangian
        levels, coin, tilt = torch.rand(3, count, dtype=torch.float64, device=self.knots.device)
        drawn = torch.zeros_like(levels)
        if self.budgeted:
            lead = 0.0 if lagrangian.multiplier else _LEAD  # a constraint aims by greedy episodes
            near = budgets.near(levels, lead) if lagrangian.exact else budgets.centre
            drawn = near.where(coin < _NEAR_SHARE * min(1, 2 * progress), budgets.wide(levels))
            drawn = drawn.lerp(budgets.centre, self._neutrality(count, progress))
        spread = _TILT * tilt.logit(1e-3) if lagrangian.multiplier else torch.zeros_like(tilt)
        return torch.stack([drawn, lagrangian.level + spread], 1)

    def observe(self, contexts: Tensor, totals: Tensor, progress: float) -> None:
        """Adapt to a batch, before its costs are asked for."""
        lagrangian, neutrality = self.lagrangian, self._neutrality(len(totals), progress)
        if lagrangian.multiplier:
            distance = (contexts[:, 0] - self.budgets.centre).abs()
            lagrangian.multiplier.observe(totals[distance <= distance.quantile(0.3)], progress)
        if lagrangian.exact and not self.budgeted:
            return
        self.budgets.remember(contexts[:, 0], totals)
        binned = self.budgets.binned()
        if lagrangian.exact:
            self._aim_by_loss(*binned)
            if neutrality:  # budgets hardly differ, so take the threshold that suits the totals
                scores = lagrangian.scores(totals.unsqueeze(-1), totals).mean(-1)
                self.budgets.centre.lerp_(totals[scores.argmin()], neutrality / 2)
        else:
            self._aim_by_risk(*binned)
        if self.budgeted:
            self._measure_scales(*binned, neutrality)

    def costs(self, steps: Steps, contexts: Tensor, progress: float) -> Tensor:
        """Each step's share of its episode's loss, in the money of its own time."""
        budget, level = contexts.index_select(0, steps.episode).unbind(1)
        loss, after, last = self.lagrangian.loss, steps.spent - budget, steps.last_rows()
        paid = loss(after, level, paid=True)
        costs = paid - loss(after - steps.cost, level, paid=True)
        costs[last] += loss(after[last], level[last]) - paid[last]
        costs = costs.lerp(steps.cost, self._neutrality(len(contexts), progress))
        return costs / self.discount ** steps.time.double()

    def emphasis(self, contexts: Tensor) -> Tensor:
        """Weights that make each budget about as loud as the others, whatever its loss's size.

        They must not scale the costs themselves: the critic sees the excess, but not the budget.
        """
        scales = interpolate(contexts[:, 0], self.knots, self.log_scales)
        # Under a lax budget there is hardly any loss, and all that would get louder is noise.
        least = interpolate(self.budgets.centre, self.knots, self.log_scales) - _LOUDEST
        if not self.lagrangian.exact and self.budgeted:
            # A lucky outlier makes some budgets far more ambitious than the last bin's.
            typical, level = self.budgets.marks[len(self.budgets.marks) // 2], self.lagrangian.level
            own, last = (
                self.lagrangian.loss(typical - b, level) for b in (contexts[:, 0], self.knots[0])
            )
            scales = scales + (own / last).nan_to_num(1, 1, 1).clamp(min=1).log() * (
                contexts[:, 0] < self.knots[0]
            )
        return (-scales.maximum(least)).exp()

    def _neutrality(self, count: int, progress: float) -> float:
        """How far a batch of `count` episodes descends the mean instead.

        A few long episodes cannot tell budgets apart, and under a lax one they teach nothing. The
        mean learns the task from them, and hands over by 70% of the run.
        """
        if self.lagrangian.multiplier or not self.budgeted:
            return 0.0
        return min(max(2 - count / 20, 0), 1) * min(max(2 - progress / 0.35, 0), 1)

    def _aim_by_loss(self, budgets: Tensor, totals: Tensor) -> None:
        """Towards the bin whose mean loss, with a margin for luck, gives the least risk."""
        scores = self.lagrangian.scores(budgets, totals)
        scores = scores.mean(-1) + 0.5 * (scores.var(-1) / scores.shape[1]).sqrt()
        if multiplier := self.lagrangian.multiplier:
            scores = scores + multiplier.penalty(totals)
        best = scores.argmin()
        self.budgets.move_towards(budgets[best].median(), totals[best] - budgets[best])

    def _aim_by_risk(self, budgets: Tensor, totals: Tensor) -> None:
        """Linearise around the totals near the centre, unless some budget did clearly better."""
        reference, centre = totals.flatten(), self.budgets.centre
        if self.budgeted:
            risk = self.lagrangian.risk()
            reference = totals[(budgets - centre).abs().mean(-1).argsort()[: BINS // 2]].flatten()
            rival = totals[risk(totals).argmin()]
            if estimate(risk, rival).interval()[1] < estimate(risk, reference).interval()[0]:
                reference = rival
            self.budgets.move_towards(reference.median(), reference - centre)
        self.lagrangian.fit(reference, centre, 2 * self.budgets.width)

    def _measure_scales(self, budgets: Tensor, totals: Tensor, neutrality: float) -> None:
        loss, level = self.lagrangian.loss, self.lagrangian.level
        power = (loss(totals - budgets, level) - loss(-budgets, level, paid=True)).square().mean(-1)
        relative = (power / power.mean() + 1e-3).nan_to_num(1)
        self.knots.copy_(budgets.mean(-1))
        self.log_scales.copy_((1 - neutrality) * relative.log() / 2)
