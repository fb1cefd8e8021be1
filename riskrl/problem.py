"""What is to be minimised."""

import math
from dataclasses import dataclass, field

import torch

from riskrl.checks import number
from riskrl.envs.base import Env
from riskrl.risk.base import Risk


@dataclass(frozen=True)
class Constraint:
    """The `risk` of the total cost must be at most `limit`."""

    risk: Risk
    limit: float

    def __post_init__(self) -> None:
        number("constraint.limit", self.limit)


@dataclass(frozen=True)
class Problem:
    """The risk of an episode's total discounted cost."""

    env: Env
    risk: Risk
    discount: float = 1.0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    constraint: Constraint | None = None
    negligible: float = 1e-7  # an episode stops once its costs are discounted to this
    most_steps: int = 1000  # for an env that names no limit

    def __post_init__(self) -> None:
        number("discount", self.discount, "(0, 1]")

    @property
    def horizon(self) -> int:
        """The most steps that any episode is played for."""
        limits = [limit for limit in (self.env.horizon, self.env.max_steps) if limit]
        return min(*(limits or [self.most_steps]), self._fade)

    @property
    def cuts(self) -> bool:
        """Whether an episode that is still going at the horizon loses costs that matter."""
        return self.horizon not in (self.env.horizon, self._fade)

    @property
    def _fade(self) -> int:
        if self.discount == 1:
            return 2**62
        return math.ceil(math.log(self.negligible) / math.log(self.discount))
