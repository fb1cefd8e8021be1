"""Which budget each training episode gets.

Near the best budget so far, episodes refine the policy that will be reported. Far from it, they
keep pulling towards outcomes that a flat tail would hide, and prepare the other tails. All ranges
come from the totals seen, so the units of cost do not matter.
"""

import torch
from torch import Tensor, nn

from riskrl.evaluation import quantiles
from riskrl.learners.budget.curves import interpolate

BINS = 16
_MARKS = 17
_MEMORY, _OLDEST = 16_384, 12  # episodes, and batches


class Budgets(nn.Module):
    centre: Tensor  # the best budget so far
    radius: Tensor  # how far totals lie from their budget, there
    marks: Tensor  # running quantiles of the totals
    recent: Tensor  # rows of (budget, total, age)

    def __init__(self) -> None:
        super().__init__()
        for name, shape in (("centre", ()), ("radius", ()), ("marks", (_MARKS,))):
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("recent", torch.full((_MEMORY, 3), torch.inf, dtype=torch.float64))

    @property
    def width(self) -> Tensor:
        return self.marks[-1] - self.marks[0]

    def wide(self, levels: Tensor) -> Tensor:
        """Levels in [0, 1] as budgets anywhere among the totals.

        A third follow the totals' quantiles. The rest lie below the centre and below the worst
        total, at distances of every order of magnitude, since a better threshold may be anywhere.
        """
        third, level = (3 * levels).floor(), (3 * levels).frac()
        origin = self.centre.where(third == 0, self.marks[-1])
        below = origin.lerp(self.marks[0], 200.0**-level)
        return below.where(third < 2, interpolate(level, self._levels(), self.marks))

    def ladder(self, levels: Tensor) -> Tensor:
        """Two budgets a level, from the centre up to the worst total and down to the best."""
        lax = self.centre.lerp(self.marks[-1], levels)
        return torch.cat([lax, self.centre.lerp(self.marks[0], 200.0**-levels)])

    def near(self, levels: Tensor, lead: float = 0.0) -> Tensor:
        """Levels in [0, 1] as budgets around the centre, `lead` radii on the ambitious side."""
        return self.centre + self.radius * (0.3 * levels.logit(1e-3) - lead)

    def remember(self, budgets: Tensor, totals: Tensor) -> None:
        seen = quantiles(totals, self._levels())
        # The ends jump out to a new extreme and return slowly, since a success may be rare.
        pace = torch.full_like(seen, 0.1)
        pace[0] = torch.where(seen[0] < self.marks[0], 0.5, 0.01)
        pace[-1] = torch.where(seen[-1] > self.marks[-1], 0.5, 0.1)
        self.marks.copy_(self.marks.lerp(seen, pace.where(self.width > 0, 1)).sort().values)
        self.recent[:, 2] += 1
        rows = torch.stack([budgets, totals, torch.zeros_like(totals)], 1)
        self.recent.copy_(torch.cat([rows, self.recent])[:_MEMORY])

    def binned(self) -> tuple[Tensor, Tensor]:
        """Recent budgets, ascending, and their totals: both [BINS, n], with n at least 2."""
        rows = self.recent[self.recent[:, 2] < _OLDEST]
        rows = rows.repeat(-(2 * BINS // -len(rows)), 1)
        rows = rows[: len(rows) // BINS * BINS]
        budgets, totals, _ = rows[rows[:, 0].argsort(stable=True)].view(BINS, -1, 3).unbind(-1)
        return budgets, totals

    def move_towards(self, budget: Tensor, excesses: Tensor) -> None:
        self.centre.lerp_(budget, 0.2).clamp_(self.marks[0], self.marks[-1])
        depth = (excesses.relu().sum() / (excesses > 0).sum()).nan_to_num(torch.inf)
        self.radius.lerp_(excesses.abs().mean().minimum(depth) + self.width / 1000, 0.2)

    def _levels(self) -> Tensor:
        return torch.linspace(0, 1, _MARKS, dtype=torch.float64, device=self.marks.device)
