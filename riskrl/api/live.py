"""A bandit for live decisions."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from riskrl.checks import number, span, unknown, whole
from riskrl.config import nodes
from riskrl.learners.bandits.rules import Rule
from riskrl.learners.bandits.tally import Tally
from riskrl.training import store
from riskrl.training.build import make_risk


class Bandit:
    """`ask` which arm to pull, and `tell` what it cost. Answers may come late, or in any order.

    `arms` is their number or their names. `support` is the range of the costs, which every `rule`
    but "thompson" needs, along with the `rounds` expected.
    """

    def __init__(
        self,
        arms: int | Sequence[str],
        risk: Any,
        support: tuple[float, float] | None = None,
        rule: str = "thompson",
        rounds: int = 10_000,
        scale: float = 1.0,
        seed: int | None = None,
    ) -> None:
        self.arms: list[Any] = list(range(whole("arms", arms)) if np.ndim(arms) == 0 else arms)  # type: ignore[arg-type]
        if not 2 <= len(self.arms) == len(set(self.arms)):
            raise ValueError(f"a bandit needs two or more different arms, got {self.arms}")
        ends = (-math.inf, math.inf) if support is None else span("support", support)
        self._rule = Rule(rule, make_risk("risk", risk), ends, scale)
        self._rounds, self._tally = whole("rounds", rounds), Tally.empty(1, len(self.arms))
        self._rng = np.random.default_rng(seed)

    @property
    def pulls(self) -> dict[Any, int]:
        """How many costs each arm has been told."""
        return dict(zip(self.arms, self._tally.counts[0].sum(-1).astype(int).tolist(), strict=True))

    def ask(self) -> Any:
        pulls = self._tally.counts[0].sum(-1)
        if not pulls.all():  # at random, so that asking ahead of the answers tries them all
            return self.arms[self._rng.choice(np.flatnonzero(pulls == 0))]
        rounds = max(self._rounds, int(pulls.sum()))
        return self.arms[self._rule.choose(self._tally, rounds, self._rng)[0]]

    def tell(self, arm: Any, cost: float) -> None:
        if arm not in self.arms:
            raise unknown("arm", arm, map(str, self.arms))
        low, high = self._rule.support
        cost = number("cost", number("cost", cost), f"[{low}, {high}]", "that is the support")
        self._tally.add(np.array([self.arms.index(arm)]), np.array([cost]))

    def save(self, path: str | os.PathLike) -> None:
        """As JSON, replacing the file whole or not at all."""
        rule = self._rule
        data = {
            "format": store.FORMAT,
            "settings": nodes.describe(
                {
                    "arms": self.arms,
                    "risk": rule.risk,
                    "support": list(rule.support),
                    "rule": rule.name,
                    "rounds": self._rounds,
                    "scale": rule.scale,
                }
            ),
            "tally": {name: array.tolist() for name, array in vars(self._tally).items()},
            "random": self._rng.bit_generator.state,
        }
        store.write_whole(Path(path), json.dumps(data).encode())

    @classmethod
    def load(cls, path: str | os.PathLike, risk: Any = None) -> "Bandit":
        """`risk` replaces a measure that has no importable name."""
        data = json.loads(Path(path).read_bytes())
        store.check_format(path, data)
        bandit = cls(**data["settings"] | ({} if risk is None else {"risk": risk}))
        bandit._tally = Tally(**{name: np.array(rows) for name, rows in data["tally"].items()})
        bandit._rng.bit_generator.state = data["random"]
        return bandit
