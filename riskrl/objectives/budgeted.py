"""A static risk, and any constraints, as the expected loss of an ordinary decision problem.

Each episode has a context: a budget for each remembered measure, and the level of each
constraint's multiplier. One policy learns all contexts, and trial episodes pick among them.
"""

import math
from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor, nn

from riskrl.objectives.budgets import Budgets
from riskrl.objectives.steering import SteeredMultiplier
from riskrl.objectives.term import GRID, Term
from riskrl.policies.actor import Plan
from riskrl.policies.policy import Policy
from riskrl.problem import Problem

Values = Callable[[Tensor, Tensor], Tensor]  # (first observations, contexts) -> [terms, n] losses

_FIRST_STATES = 32  # over which a budget's value is averaged
_LAX = 0.12, 0.3  # shares of the way from the best budget to the worst total
_AMBITIOUS = 0.12, 0.55, 0.3  # and to the best total
_PLANS, _OTHER_BUDGETS = 32, 10

# Under constraints.
_LEVEL_SPREAD = 0.3  # of a multiplier's level among episodes
_GAINS = 0.3, 0.25  # proportional and integral
_TILTS, _TILT_PRICE = (0.0, -1.0, 1.0), 3.0  # of a level, while a constraint's budget is sought
# Added to all levels in the trials: under the best budgets, and under so many others.
_LEVEL_TRIALS, _OTHER_LEVEL_TRIALS, _LIMITED = (0, 4, 0.7, -0.7, 1.5, -1.5), (0, 1.5, -1), 6


class BudgetedObjective(nn.Module):
    """The loss is the Lagrangian: a weighted sum of the `terms`, the objective's first."""

    def __init__(self, problem: Problem, uniform: float = 0.0) -> None:
        super().__init__()
        self.constraints, self.remembered = problem.constraints, problem.remembered
        self.terms = [Term(risk, uniform) for risk in problem.measures]
        self.stored = nn.ModuleList(self.terms)
        self.budgets = [self.terms[i].budgets for i in self.remembered]
        self.multiplier = SteeredMultiplier(problem, _GAINS) if self.constraints else None

    @property
    def centre(self) -> Tensor:
        """The context that seems best."""
        centres = torch.stack([budgets.centre for budgets in self.budgets])
        levels = self.multiplier.levels if self.multiplier else centres.new_zeros(1)
        return torch.cat([centres, levels])

    @property
    def spreads(self) -> Tensor:
        return torch.stack([budgets.spread for budgets in self.budgets])

    def split(self, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """[n, terms] budgets, those of a mean being 0, and [n, levels]."""
        own, levels = contexts.tensor_split([len(self.budgets)], 1)
        budgets = own.new_zeros(len(own), len(self.terms))
        budgets[:, self.remembered] = own
        return budgets, levels

    def inputs(
        self, policy: Policy, obs: Tensor, time: Tensor, cost_so_far: Tensor, contexts: Tensor
    ) -> Tensor:
        """The policy's, in steps that are given those contexts."""
        budgets, levels = self.split(contexts)
        return policy.inputs(obs, time, (cost_so_far - budgets)[:, self.remembered], levels)

    def draw(self, count: int) -> Tensor:
        """[count, size] contexts."""
        centre = self.centre
        draws = torch.rand(len(centre), count, dtype=torch.float64, device=centre.device)
        spread = _LEVEL_SPREAD if self.multiplier else 0.0
        contexts = centre.unsqueeze(-1) + spread * draws.logit(1e-3)
        for row, budgets in enumerate(self.budgets):
            contexts[row] = budgets.at(draws[row])
        return contexts.T.contiguous()

    def observe(self, contexts: Tensor, totals: Tensor) -> None:
        """Adapt to a batch's [terms, n] totals, before its losses are asked for."""
        for term, budgets, row in zip(self.terms, self.split(contexts)[0].T, totals, strict=True):
            term.observe(budgets, row)
        if self.multiplier:
            self.multiplier.fit(totals)

    @torch.no_grad()
    def aim(self, first_obs: Tensor, values: Values, progress: float, lead: float = 0.0) -> None:
        """Move each threshold towards the best, by the critic's `values`. A `lead` favours tight
        ones for the objective."""
        obs = first_obs[:_FIRST_STATES]

        def risks(contexts: Tensor) -> Tensor:
            """[terms, m]. In shortfall form, a risk is at most cash * budget + expected loss."""
            losses = values(obs.repeat(len(contexts), 1), contexts.repeat_interleave(len(obs), 0))
            cash = contexts.new_tensor([term.loss.cash for term in self.terms])
            return (cash * self.split(contexts)[0]).T + losses.unflatten(1, (-1, len(obs))).mean(2)

        for column, index in enumerate(self.remembered):
            if (term := self.terms[index]).exact:
                contexts = self.centre.repeat(GRID, 1)
                contexts[:, column] = grid = term.budgets.grid(GRID)
                scores = (
                    self._duals(index, contexts, risks) if self.multiplier else risks(contexts)[0]
                )
                scores = scores + (index == 0) * lead * term.loss.cash * grid
                if index and self.constraints[index - 1].risk.monotone:
                    scores = scores.masked_fill(self._hopeless(index, grid), math.inf)
                # The duals are noisy, so a falling pace averages them.
                pace = 1 - progress if self.multiplier else 1.0
                term.budgets.move_towards(grid[scores.argmin()], pace)

    def _hopeless(self, index: int, thresholds: Tensor) -> Tensor:
        """Those at which even the best total seen would break the limit, unless all are such."""
        term, limit = self.terms[index], self.constraints[index - 1].limit
        over = term.loss.cash * thresholds + term.loss(term.budgets.ends[0] - thresholds) > limit
        return over & ~over.all()

    def _duals(self, index: int, contexts: Tensor, risks: Callable[[Tensor], Tensor]) -> Tensor:
        """The best objective within the limits under each context, by its Lagrangian dual.

        That needs a multiplier for each threshold of constraint `index`. Under one multiplier for
        all, the best threshold is often one at which no policy can keep the limit.
        """
        assert self.multiplier
        # The critic judges the exploring policy, so only its differences are used.
        limits = risks(self.centre.unsqueeze(0))[1:] - self.multiplier.moments[0].unsqueeze(-1)
        own, scores = torch.arange(1, len(self.terms), device=limits.device) == index, []
        for tilt in _TILTS if index else _TILTS[:1]:
            tilted = contexts.clone()
            tilted[:, len(self.budgets) :] += tilt * own
            prices, found = (
                self.multiplier.values() * (_TILT_PRICE * tilt * own).exp(),
                risks(tilted),
            )
            scores.append(found[0] + prices @ (found[1:] - limits))
        return torch.stack(scores).amax(0)

    def plans(self) -> list[Plan]:
        """The best context first, and then others from near to far."""
        levels = self.centre[len(self.budgets) :]
        tried = list(dict.fromkeys(zip(*map(_to_try, self.budgets), strict=True)))
        if not self.multiplier:
            return [Plan([[*budgets, 0.0]]) for budgets in tried]
        tilts = [levels + tilt for tilt in _LEVEL_TRIALS]
        if len(levels) > 1:
            alone = torch.eye(len(levels)).to(levels)
            tilts += [levels + sign * row for sign in (1, -1) for row in alone]
        near = [*tried[1:2], *tried[1 + len(_LAX + _AMBITIOUS) :]][:_LIMITED]
        others = product(near, [levels + x for x in _OTHER_LEVEL_TRIALS])
        pairs = [*product(tried[:1], tilts), *others]
        return [Plan([[*budgets, *tilted.tolist()]]) for budgets, tilted in pairs]

    def other_budgets(self) -> list[float]:
        """From lax to ambitious, at every order of magnitude of distance from the best."""
        centre, (low, high) = self.budgets[0].centre, self.budgets[0].ends
        places = torch.linspace(0, 1, _OTHER_BUDGETS, dtype=torch.float64, device=centre.device)
        lax, ambitious = centre.lerp(high, places[1::2]), centre.lerp(low, 100.0**-places)
        return list(dict.fromkeys(torch.cat([lax, ambitious]).tolist()))

    def start_at(self, context: list[float]) -> None:
        for budgets, budget in zip(self.budgets, context, strict=False):
            budgets.centre.fill_(budget)
            budgets.ends.fill_(budget)
        if self.multiplier:
            self.multiplier.start_at(self.centre.new_tensor(context[len(self.budgets) :]))

    def metrics(self) -> dict[str, float]:
        metrics = {
            f"budget/centre{column + 1 if column else ''}": budgets.centre.item()
            for column, budgets in enumerate(self.budgets)
        }
        return metrics | (self.multiplier.metrics() if self.multiplier else {})


def _to_try(budgets: Budgets) -> list[float]:
    # Van der Corput's sequence: however few are tried, they cover the distribution evenly.
    places = [int(f"{i:08b}"[::-1], 2) / 256 for i in range(2, _PLANS)]
    near = budgets.at(budgets.centre.new_tensor(places)).tolist()
    # A lax budget keeps a policy well away from where it would begin to gamble.
    lax = [float(budgets.centre.lerp(budgets.ends[1], x)) for x in _LAX]
    # Without its exploration noise, a policy may keep a far tighter budget than in training.
    tight = [float(budgets.centre.lerp(budgets.ends[0], x)) for x in _AMBITIOUS]
    return [float(budgets.centre), lax[0], tight[0], tight[1], lax[1], tight[2], *near]
