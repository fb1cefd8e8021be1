"""What is to be minimised."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from riskrl.checks import number, unknown
from riskrl.data.log import Log
from riskrl.data.spaces import categories
from riskrl.envs.base import Env
from riskrl.envs.signals import MAIN, PART
from riskrl.envs.table import NotFinite, Table
from riskrl.risk.base import Risk
from riskrl.risk.check import require_nestable
from riskrl.risk.influence import tail_share

OBJECTIVES = ("static", "nested")
LONGEST = 1_000_000  # steps of an episode, which must fit in memory whole
_LONGEST_SCORED = 20_000  # steps, if the env names no limit
_LEAST_CHANCE = 1e-3  # a limit on a chance sizes batches as if it were no smaller
_MOST_NUMBERS = 2**24  # of features and outputs, in one step of all episodes side by side


@dataclass(frozen=True)
class Constraint:
    """The `risk` of an episode's total of the `signal` must be at most `limit`.

    Without a signal it is the main cost, unless the env also reports a `cost`.
    """

    risk: Risk
    limit: float
    signal: str | None = None

    def __post_init__(self) -> None:
        chance = isinstance(self.risk, Risk) and self.risk.exceedance() is not None
        within = ("[0, 1]", "0.01 is 1% of episodes") if chance else ()
        object.__setattr__(self, "limit", number("constraint.limit", self.limit, *within))

    @property
    def tail_share(self) -> float:
        """The share of episodes that decide whether it holds."""
        chance = self.risk.exceedance() is not None
        return max(self.limit, _LEAST_CHANCE) if chance else tail_share(self.risk)


def require_signal(env: Env, name: str) -> None:
    if name not in (known := list(env.cost_signals)):
        if name == MAIN and f"{PART}0" in known:
            raise ValueError(
                f"{env} must give one number as reward, and gives a vector; name a part of it, "
                f"as in signal={PART}0"
            )
        raise ValueError(
            f"{env} reports no signal {name!r}, only {', '.join(known[:20])}; name one of those, "
            "or report it at every step"
        )


@dataclass(frozen=True)
class Problem:
    """The risk of an episode's total discounted cost ("static"), or of every step ("nested")."""

    env: Env
    risk: Risk
    discount: float = 1.0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    constraints: tuple[Constraint, ...] = ()
    objective: str = "static"
    signal: str = MAIN  # the objective's
    negligible: float = 1e-7  # an episode stops once its costs are discounted to this
    most_steps: int = 1000  # for an env that names no limit
    bounded: bool = True  # false once a total has left the range that the env declares
    log: Log | None = field(default=None, compare=False, repr=False)  # all there is to learn from

    def __post_init__(self) -> None:
        object.__setattr__(self, "discount", number("discount", self.discount, "(0, 1]"))
        if self.objective not in OBJECTIVES:
            raise unknown("objective", self.objective, OBJECTIVES)
        if self.objective == "nested":
            require_nestable(self.risk)
            if self.constraints:
                raise ValueError("a constraint limits the total cost; use objective=static")
        for name in self.signals:
            if name != MAIN or self.env.branches:  # asking a Gymnasium env means playing it
                require_signal(self.env, name)

    @property
    def either_objective(self) -> bool:
        """Whether static and nested risk have the same best policies."""
        return self.risk.recursive() and (self.discount == 1 or self.risk.linear)

    @property
    def measures(self) -> list[Risk]:
        """The objective's, and then each constraint's."""
        return [self.risk, *(constraint.risk for constraint in self.constraints)]

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """One for each of the `measures`."""
        return self.signal, *(constraint.signal or MAIN for constraint in self.constraints)

    @cached_property
    def remembered(self) -> list[int]:
        """The measures whose costs so far a policy sees: a mean needs no memory."""
        return [i for i, risk in enumerate(self.measures) if not risk.linear] or [0]

    @cached_property
    def tail_shares(self) -> list[float]:
        """For each measure, the share of episodes that it rests on."""
        return [tail_share(self.risk), *(x.tail_share for x in self.constraints)]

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
        """Of the main cost."""
        return self.env.support(self.horizon, self.discount) if self.bounded else None

    def within_support(self, totals: Tensor) -> bool:
        """Of [signals, episodes] totals, but for the rounding of float32 costs."""
        if MAIN not in self.signals:
            return True
        low, high = self.support or (-math.inf, math.inf)
        totals = totals[self.signals.index(MAIN)]
        slack = 1e-6 * max((abs(end) for end in (low, high) if math.isfinite(end)), default=0)
        return low - slack <= float(totals.min()) and float(totals.max()) <= high + slack

    @cached_property
    def table(self) -> Table:
        """The env's dynamics over the horizon. Raises `Unsolvable` if they cannot be listed."""
        table = self.env.source.table(self.horizon)
        if missing := set(self.signals) - table.signals.keys():
            raise NotFinite(f"the table of {self.env} does not list the signal {missing.pop()!r}")
        # Only the first signal may be continuous.
        slack = table.slack * (next(iter(table.signals)) in self.signals)
        return replace(table, cost=table.signals[self.signal], slack=slack)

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

    def range_to_come(self, least: Tensor, most: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """Of the costs from `time` on, if those are the extremes of a step's."""
        left = self.horizon - time.double() * (not self.endless)
        left = left if self.discount == 1 else (1 - self.discount**left) / (1 - self.discount)
        return left * least.clamp(max=0), left * most.clamp(min=0)

    def lengthened(self) -> "Problem":
        """With that limit as far out as scoring can afford."""
        return replace(self, most_steps=max(self.most_steps, _LONGEST_SCORED))

    @property
    def _fade(self) -> int:
        if self.discount == 1:
            return 2**62
        return math.ceil(math.log(self.negligible) / math.log(self.discount))
