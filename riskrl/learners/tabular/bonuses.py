"""Learners for entropic risk that take a bonus off the exponential Bellman equation."""

from abc import abstractmethod

import numpy as np

from riskrl.learners.tabular.episodic import Episodic, Evidence
from riskrl.risk.utility import Entropic


class Exponential(Episodic):
    measures = "entropic"
    least_radius = 0.0, 1.0  # the bonus spans whole horizons, and so is large already

    @classmethod
    def takes(cls, risk: object) -> bool:
        return isinstance(risk, Entropic) and risk.aversion != 0

    @abstractmethod
    def ends(self, time: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The least value, and two more: the bonus is the gap between their exponentials."""

    def backup(
        self, time: int, later: np.ndarray, evidence: Evidence, rng: np.random.Generator
    ) -> np.ndarray:
        aversion, (least, low, high) = vars(self.problem.risk)["aversion"], self.ends(time)
        value = self.world.risk(self.world.ahead(later), evidence.model)
        # Relative to the value itself, so that nothing overflows before it is clipped.
        gap = np.exp(aversion * (high - value)) - np.exp(aversion * (low - value))
        lowered = value + np.log1p(-np.minimum(evidence.radius * gap, 1)) / aversion
        return np.fmax(least, lowered)


class RSVI(Exponential):
    """Risk-sensitive value iteration (Fei et al., 2020): its bonus spans the whole horizon."""

    def ends(self, time: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        floor, ceiling = self.world.floor, self.world.ceiling
        return floor[time], ceiling[time] - (ceiling[0] - floor[0]), ceiling[time]


class RSVI2(Exponential):
    """RSVI with a bonus that spans only the steps left (Fei et al., 2021)."""

    def ends(self, time: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.world.floor[time], self.world.floor[time], self.world.ceiling[time]


class RodiRep(Exponential):
    """RODI on two atoms: its bonus spans only the steps after this one (Liang and Luo)."""

    def ends(self, time: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        world = self.world
        low = world.low + world.discount * world.floor[time + 1]
        return low, low, world.high + world.discount * world.ceiling[time + 1]
