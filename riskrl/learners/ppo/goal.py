"""A static risk, and any constraint, as per-step costs of an ordinary decision problem.

Each episode gets a context: a budget, and the level of the constraint's multiplier. One policy
learns all contexts, and the best of them is picked afterwards.
"""

import torch
from torch import Tensor, nn

from riskrl.evaluation import estimate
from riskrl.learners.ppo.budgets import BINS, Budgets
from riskrl.learners.ppo.curves import interpolate
from riskrl.learners.ppo.multiplier import Multiplier
from riskrl.learners.ppo.surrogate import InfluenceLoss, ShortfallLoss
from riskrl.problem import Problem
from riskrl.risk.base import Risk, WeightedSum
from riskrl.rollout import Steps


class Goal(nn.Module):
    knots: Tensor  # budgets,
    log_scales: Tensor  # and the size of the loss under each

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        constraint, self.discount = problem.constraint, problem.discount
        self.risks = [problem.risk, constraint.risk] if constraint else [problem.risk]
        self.multiplier = Multiplier(problem.risk, constraint) if constraint else None
        form = WeightedSum(self.risks, [1.0] * len(self.risks)).shortfall()
        # The mean and the entropic risk have one best policy for all budgets.
        self.budgeted = not (form and form.linear) and not all(r.recursive() for r in self.risks)
        self.exact = form is not None and (self.budgeted or form.linear)
        forms = [risk.shortfall() if self.exact else None for risk in self.risks]
        self.losses = [
            ShortfallLoss(form) if form else InfluenceLoss(risk)
            for risk, form in zip(self.risks, forms, strict=True)
        ]
        self.stored_losses = nn.ModuleList(self.losses)
        self.budgets = Budgets()
        for name in ("knots", "log_scales"):
            self.register_buffer(name, torch.zeros(BINS, dtype=torch.float64))

    @property
    def level(self) -> Tensor:
        return self.multiplier.level if self.multiplier else torch.zeros_like(self.budgets.centre)

    def draw(self, count: int, progress: float) -> Tensor:
        """[count, 2] contexts, drawn ever more often near the best one."""
        budgets = self.budgets
        levels, coin, tilt = torch.rand(3, count, dtype=torch.float64, device=self.knots.device)
        drawn = budgets.centre.expand(count) if self.budgeted else torch.zeros_like(levels)
        if self.budgeted:
            # Exploring costs most under ambitious budgets, so the centre lags the true best one.
            near = budgets.near(levels, 0.0 if self.multiplier else 0.35) if self.exact else drawn
            drawn = near.where(coin < 0.75 * min(1, 2 * progress), budgets.wide(levels))
            drawn = drawn.lerp(budgets.centre, self._neutrality(count, progress))
        spread = 0.3 * tilt.logit(1e-3) if self.multiplier else torch.zeros_like(tilt)
        return torch.stack([drawn, self.level + spread], 1)

    def observe(self, contexts: Tensor, totals: Tensor, progress: float) -> None:
        """Adapt to a batch, before its costs are asked for."""
        if self.exact and not self.budgeted and not self.multiplier:
            return
        if self.multiplier:
            distance = (contexts[:, 0] - self.budgets.centre).abs()
            self.multiplier.observe(totals[distance <= distance.quantile(0.3)], progress)
        self.budgets.remember(contexts[:, 0], totals)
        neutrality, latest = self._neutrality(len(totals), progress), totals
        budgets, totals = self.budgets.binned()
        if self.exact:
            self._aim_by_loss(budgets, totals)
            if neutrality:  # budgets hardly differ, so take the threshold that suits the totals
                scores = self._scores(latest.unsqueeze(-1), latest).mean(-1)
                self.budgets.centre.lerp_(latest[scores.argmin()], neutrality / 2)
        else:
            self._aim_by_risk(budgets, totals)
        # Budgets are separate problems, so each may be rescaled to be as loud as the others.
        excess = totals - budgets
        returns = self._total(excess, self.level) - self._total(-budgets, self.level, paid=True)
        power = returns.square().mean(-1)
        self.knots.copy_(budgets.mean(-1))
        if self.budgeted:
            self.log_scales.copy_(
                (1 - neutrality) * (power / power.mean() + 1e-3).nan_to_num(1).log() / 2
            )

    def costs(self, steps: Steps, contexts: Tensor, progress: float) -> Tensor:
        """Each step's share of its episode's loss, in the money of its own time."""
        budget, level = contexts.index_select(0, steps.episode).unbind(1)
        after = steps.spent - budget
        paid = self._total(after, level, paid=True)
        costs = paid - self._total(after - steps.cost, level, paid=True)
        last = steps.last_rows()
        costs[last] += self._total(after[last], level[last]) - paid[last]
        costs = costs.lerp(steps.cost, self._neutrality(len(contexts), progress))
        return costs / self.discount ** steps.time.double()

    def emphasis(self, contexts: Tensor) -> Tensor:
        """Weights that make each budget about as loud as the others, whatever its loss's size."""
        scales = interpolate(contexts[:, 0], self.knots, self.log_scales)
        # Under a lax budget there is hardly any loss, and all that would get louder is noise.
        least = interpolate(self.budgets.centre, self.knots, self.log_scales) - 2.5
        return (-scales.maximum(least)).exp()

    def _neutrality(self, count: int, progress: float) -> float:
        """How far a batch of `count` episodes descends the mean instead.

        A few long episodes cannot tell budgets apart, and under a lax one they teach nothing. The
        mean learns the task from them, and hands over by 70% of the run.
        """
        if self.multiplier or not self.budgeted:
            return 0.0
        return min(max(2 - count / 20, 0), 1) * min(max(2 - progress / 0.35, 0), 1)

    def _weights(self, level: Tensor) -> list[Tensor]:
        return self.multiplier.weights(level) if self.multiplier else [torch.ones_like(level)]

    def _total(self, excess: Tensor, level: Tensor, paid: bool = False) -> Tensor:
        terms = zip(self._weights(level), self.losses, strict=True)
        first, *rest = (w * (loss.paid(excess) if paid else loss(excess)) for w, loss in terms)
        return sum(rest, first)

    def _lagrangian(self) -> Risk:
        return WeightedSum(self.risks, [float(weight) for weight in self._weights(self.level)])

    def _scores(self, budgets: Tensor, totals: Tensor) -> Tensor:
        """In shortfall form, their mean bounds the risk, and meets it at the best budget."""
        terms = zip(self._weights(self.level), self.losses, strict=True)
        cash = sum(weight * loss.cash for weight, loss in terms)
        return cash * budgets + self._total(totals - budgets, self.level)

    def _aim_by_loss(self, budgets: Tensor, totals: Tensor) -> None:
        """Towards the bin whose mean loss, with a margin for luck, gives the least risk."""
        if self.budgeted:
            scores = self._scores(budgets, totals)
            scores = scores.mean(-1) + 0.5 * (scores.var(-1) / scores.shape[1]).sqrt()
            if self.multiplier:
                scores = scores + self.multiplier.penalty(totals)
            best = scores.argmin()
            self.budgets.move_towards(budgets[best].median(), totals[best] - budgets[best])

    def _aim_by_risk(self, budgets: Tensor, totals: Tensor) -> None:
        """Linearise around the totals near the centre, unless some budget did clearly better."""
        reference, centre = totals.flatten(), self.budgets.centre
        if self.budgeted:
            risk = self._lagrangian()
            reference = totals[(budgets - centre).abs().mean(-1).argsort()[: BINS // 2]].flatten()
            rival = totals[risk(totals).argmin()]
            if estimate(risk, rival).interval[1] < estimate(risk, reference).interval[0]:
                reference = rival
            self.budgets.move_towards(reference.median(), reference - centre)
        for loss in self.losses:
            if isinstance(loss, InfluenceLoss):
                loss.fit(reference, centre, 2 * self.budgets.width)
