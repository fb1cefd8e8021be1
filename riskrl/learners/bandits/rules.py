"""Which arm to pull: each once, and then the one whose index is least."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from riskrl.checks import number, unknown
from riskrl.evaluation.bounds import extremes, lipschitz
from riskrl.learners.bandits.tally import Tally
from riskrl.risk.base import Risk
from riskrl.risk.check import axioms_of

RULES = ("thompson", "confidence_band", "llc_ucb", "glc_ucb")


def fits(rule: str, risk: Risk) -> bool:
    if rule == "confidence_band":
        return extremes.is_spread(risk) or "monotone" in axioms_of(risk)
    return rule == "thompson" or lipschitz.has_constant(risk)


@dataclass(frozen=True)
class Rule:
    """`scale` multiplies the bands' radius. At 1, all hold together but for a chance 1 / rounds."""

    name: str
    risk: Risk
    support: tuple[float, float]
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.name not in RULES:
            raise unknown("rule", self.name, RULES)
        number("scale", self.scale, "[0, inf)")
        if not fits(self.name, self.risk):
            raise ValueError(f"{self.name} is not valid for {self.risk}; use thompson")
        if self.name != "thompson" and not math.isfinite(self.support[1] - self.support[0]):
            raise ValueError(f"{self.name} needs the costs' range; give a support, or use thompson")

    def choose(self, tally: Tally, rounds: int, rng: np.random.Generator) -> np.ndarray:
        """An arm for each replica, in a run of `rounds`. Ties go to the least pulled."""
        pulls = tally.counts.sum(-1)
        if not pulls.all():
            return pulls.argmin(-1)
        if self.name == "thompson":
            index = self._sampled(tally, rng)
        else:
            width = self.scale * math.sqrt(math.log(2 * pulls.shape[1] * rounds**2) / 2)
            index = self._optimistic(tally, torch.from_numpy(width / np.sqrt(pulls)))
        tied = index <= index.min(-1, keepdims=True) + 1e-12 * np.abs(index).max()
        return np.where(tied, pulls, np.inf).argmin(-1)

    def _sampled(self, tally: Tally, rng: np.random.Generator) -> np.ndarray:
        """The risk under Dirichlet weights, with one imagined pull of the best cost."""
        best = np.full_like(tally.costs[..., :1], self.support[0])
        if math.isinf(self.support[0]):  # then the best that any arm has shown
            best[:] = np.where(tally.counts > 0, tally.costs, np.inf).min((1, 2), keepdims=True)
        weights = rng.standard_gamma(np.concatenate([np.ones_like(best), tally.counts], -1))
        costs = torch.from_numpy(np.concatenate([best, tally.costs], -1))
        return self.risk(costs, weights).numpy()

    def _optimistic(self, tally: Tally, radius: torch.Tensor) -> np.ndarray:
        ends = ((0, 0), (0, 0), (1, 1))
        atoms = torch.from_numpy(np.pad(tally.costs, ends, constant_values=self.support))
        cdf = torch.from_numpy(np.pad(tally.counts, ends).cumsum(-1))
        cdf = cdf / cdf[..., -1:]
        best, worst = extremes.sup_ball(cdf, radius.unsqueeze(-1))
        if self.name != "confidence_band":
            local = extremes.masses(best) if self.name == "llc_ucb" else None
            steepness = lipschitz.constant(self.risk, atoms, local, self.support, False)
            return (self.risk(atoms, extremes.masses(cdf)) - steepness * radius).numpy()
        if extremes.is_spread(self.risk):
            return extremes.least_spread(self.risk, atoms, best, worst, zooms=2).numpy()
        return self.risk(atoms, extremes.masses(best)).numpy()
