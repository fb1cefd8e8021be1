"""What is to be minimised."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from riskrl.checks import number, unknown
from riskrl.data.spaces import categories
from riskrl.envs.base import Env
from riskrl.envs.table import Table
from riskrl.risk.base import Risk
from riskrl.risk.check import require_nestable

OBJECTIVES = ("static", "nested")
LONGEST = 1_000_000  # steps of an episode, which must fit in memory whole
_LONGEST_SCORED = 20_000  # steps, if the env names no limit
_MOST_NUMBERS = 2**24  # of features and outputs, in one step of all episodes side by side


@dataclass(frozen=True)
class Constraint:
    """The `risk` of the total cost must be at most `limit`."""

    risk: Risk
    limit: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "limit", number("constraint.limit", self.limit))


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
    bounded: bool = True  # false once a total has left the range that the env declares

    def __post_init__(self) -> None:
        object.__setattr__(self, "discount", number("discount", self.discount, "(0, 1]"))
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

    @cached_property
    def width(self) -> int:
        """The most episodes to play side by side."""
        spaces = self.env.observation_space, self.env.action_space
        size = sum(max(count, 1) for space in spaces for count in categories(space))
        usual = min(65_536, max(1, _MOST_NUMBERS // size)) * min(self.scale, 16)
        return self.env.side_by_side or usual

    @cached_property
    def support(self) -> tuple[float, float] | None:
        return self.env.support(self.horizon, self.discount) if self.bounded else None

    def within_support(self, totals: Tensor) -> bool:
        """But for the rounding of float32 costs."""
        low, high = self.support or (-math.inf, math.inf)
        slack = 1e-6 * max((abs(end) for end in (low, high) if math.isfinite(end)), default=0)
        return low - slack <= float(totals.min()) and float(totals.max()) <= high + slack

    @cached_property
    def table(self) -> Table:
        """The env's dynamics over the horizon. Raises `Unsolvable` if they cannot be listed."""
        return self.env.source.table(self.horizon)

    @property
    def endless(self) -> bool:
        """Whether the task has no end in time that matters, so that the time tells nothing."""
        return self.horizon not in (self.env.horizon, self.env.max_steps)

    @property
    def horizon(self) -> int:
        """The most steps that any episode is played for."""
        limits = [limit for limit in (self.env.horizon, self.env.max_steps) if limit]
        return min(*(limits or [self.most_steps]), self._fade, LONGEST)

    @property
    def cuts(self) -> bool:
        """Whether an episode that is still going at the horizon loses costs that matter."""
        return self.horizon not in (self.env.horizon, self._fade)

    @property
    def open_ended(self) -> bool:
        """Whether the cut is at a limit of riskrl's own, which no one has asked for."""
        return self.endless and self.cuts

    def lengthened(self) -> "Problem":
        """With that limit as far out as scoring can afford."""
        return replace(self, most_steps=max(self.most_steps, _LONGEST_SCORED))

    @property
    def _fade(self) -> int:
        if self.discount == 1:
            return 2**62
        return math.ceil(math.log(self.negligible) / math.log(self.discount))
