"""What is to be minimised."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import torch

from riskrl.checks import number, unknown
from riskrl.envs.base import Env
from riskrl.envs.table import Table
from riskrl.risk.base import Risk
from riskrl.risk.check import require_nestable

OBJECTIVES = ("static", "nested")
_LONGEST = 1_000_000  # steps of an episode, which must fit in memory whole


@dataclass(frozen=True)
class Constraint:
    """The `risk` of the total cost must be at most `limit`."""

    risk: Risk
    limit: float

    def __post_init__(self) -> None:
        number("constraint.limit", self.limit)


@dataclass(frozen=True)
class Problem:
    """The risk of an episode's total discounted cost ("static"), or of every step ("nested")."""

    env: Env
    risk: Risk
    discount: float = 1.0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    constraint: Constraint | None = None
    objective: str = "static"
    negligible: float = 1e-7  # an episode stops once its costs are discounted to this
    most_steps: int = 1000  # for an env that names no limit

    def __post_init__(self) -> None:
        number("discount", self.discount, "(0, 1]")
        if self.objective not in OBJECTIVES:
            raise unknown("objective", self.objective, OBJECTIVES)
        if self.objective == "nested":
            require_nestable(self.risk)
            if self.constraint:
                raise ValueError("a constraint limits the total cost; use objective=static")

    @property
    def either_objective(self) -> bool:
        """Whether static and nested risk have the same best policies."""
        return self.risk.recursive() and (self.discount == 1 or self.risk.linear)

    @property
    def measures(self) -> list[Risk]:
        """The objective's, and then any constraint's."""
        return [self.risk, self.constraint.risk] if self.constraint else [self.risk]

    @property
    def scale(self) -> int:
        """How many times larger than on a CPU a batch should be. A GPU hardly notices less."""
        return 128 if self.device.type == "cuda" and self.env.branches else 1

    @property
    def width(self) -> int:
        """The most episodes to play side by side."""
        return self.env.width or 65_536 * min(self.scale, 16)

    @property
    def support(self) -> tuple[float, float] | None:
        return self.env.support(self.horizon, self.discount)

    @cached_property
    def table(self) -> Table:
        """The env's dynamics over the horizon. Raises `Unsolvable` if they cannot be listed."""
        return self.env.source.table(self.horizon)

    @property
    def endless(self) -> bool:
        """Whether the task has no end in time that matters, so that the time tells nothing."""
        return self.horizon != self.env.horizon

    @property
    def horizon(self) -> int:
        """The most steps that any episode is played for."""
        limits = [limit for limit in (self.env.horizon, self.env.max_steps) if limit]
        return min(*(limits or [self.most_steps]), self._fade, _LONGEST)

    @property
    def cuts(self) -> bool:
        """Whether an episode that is still going at the horizon loses costs that matter."""
        return self.horizon not in (self.env.horizon, self._fade)

    @property
    def _fade(self) -> int:
        if self.discount == 1:
            return 2**62
        return math.ceil(math.log(self.negligible) / math.log(self.discount))
