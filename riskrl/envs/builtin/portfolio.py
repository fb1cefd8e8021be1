"""Splitting wealth among assets, again and again."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from riskrl.checks import number, whole
from riskrl.data.spaces import Simplex
from riskrl.envs.base import Env, Rule, Transition
from riskrl.envs.builtin.markets import History, Simulated


@dataclass(eq=False)
class Portfolio(Env):
    """Rebalance a portfolio, simulated or on your `prices`. The cost is the fall in wealth.

    The agent sees its wealth, which starts at 1, and its shares if there is a `fee`. An episode's
    first purchase is free.
    """

    prices: Any = None
    train_until: Any = None
    every: int | None = None
    horizon: int | None = None
    fee: float = 0.0
    cash: bool = False
    date_format: str | None = None
    decimal: str | None = None
    fingerprint: str | None = None  # of the training prices, so that no run resumes on others
    drifts: Any = (0.03, 0.06, 0.09)
    volatilities: Any = (0.06, 0.12, 0.18)
    correlation: float = 0.2
    columns: Any = None
    confirm: Any = None
    assets: Any = None  # their names, in the order that the policy knows

    differentiable, meaning = True, ("assets",)

    def __post_init__(self) -> None:
        number("env.fee", self.fee, "[0, 0.5)", "0.0005 is 5 basis points of what is traded")
        usual = 12 if self.prices is None else 4
        self.horizon = whole(
            "env.horizon", usual if self.horizon is None else self.horizon, 1, 1000
        )
        self.market: Simulated | History
        if self.prices is not None:
            self.market = self._history(self.horizon)
        elif (self.train_until, self.every) != (None, None):
            raise ValueError("env.train_until and env.every need env.prices=FILE")
        else:
            correlation = number("env.correlation", self.correlation, "(-1, 1)")
            self.market = Simulated(self.drifts, self.volatilities, correlation)
        self.names = self.market.names + ["cash"] * bool(self.cash)
        if len(self.names) < 2:
            raise ValueError("a portfolio needs two assets or more; add env.cash=true")
        self.noise_size, self.action_space = self.market.noise_size, Simplex(len(self.names))
        self._seen = 1 + len(self.names) * (self.fee > 0)
        self.observation_space = spaces.Box(0, torch.inf, (self._seen,))

    def _history(self, horizon: int) -> History:
        from riskrl.files.prices import read_prices  # pandas loads slowly

        prices = read_prices(
            self.prices, self.date_format, self.decimal, self.columns, prefix="env."
        )
        if self.assets is not None:
            if sorted(prices) != sorted(self.assets):
                raise ValueError(
                    f"the policy knows the assets {', '.join(self.assets)}, and these prices are "
                    f"of {', '.join(prices)}; choose the same ones with env.columns"
                )
            prices = prices[list(self.assets)]
        history = History(prices, self.train_until, self.every, horizon)
        if self.fingerprint not in (None, history.fingerprint):
            raise ValueError(
                f"the prices up to {history.until} are not those that this run was trained on; "
                "restore them, or train a new run"
            )
        if self.fingerprint is None:  # a stored run's prices have passed already
            history.require_no_jumps(self.confirm)
        if isinstance(self.prices, str | os.PathLike):
            self.prices = str(Path(self.prices).expanduser().absolute())
        self.train_until, self.every = history.until, history.every
        self.fingerprint, self.account = history.fingerprint, history.account
        self.independent, self.assets = history.periods, history.names
        return history

    def settled(self) -> dict[str, Any]:
        keys = ("train_until", "every", "fingerprint", "assets") if self.independent else ()
        return {key: getattr(self, key) for key in keys}

    def reset(self, noise: Tensor) -> Tensor:
        return torch.cat(
            [noise.new_ones(len(noise), 1), noise.new_zeros(len(noise), len(self.names))], 1
        )

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Transition:
        after = self.advance(state, action, self.market.growth(noise))
        return after, state[:, 0] - after[:, 0], None

    def advance(self, state: Tensor, shares: Tensor, growth: Tensor) -> Tensor:
        """The wealth and its shares, after trading to `shares` and then growing."""
        wealth, held = state[:, :1], state[:, 1:]
        if self.fee:
            invested = held.detach().sum(1, keepdim=True).round()
            wealth = wealth * (1 - self.fee * invested * self.traded(held, shares))
        if self.cash:
            growth = torch.cat([growth, torch.ones_like(growth[:, :1])], 1)
        grown = shares * growth
        total = grown.sum(1, keepdim=True)
        return torch.cat([wealth * total, grown / total], 1)

    def traded(self, held: Tensor, shares: Tensor) -> Tensor:
        """[n, 1] purchases and sales as a share of the wealth. Cash is not traded."""
        return (shares - held)[:, : len(self.market.names)].abs().sum(1, keepdim=True)

    def observe(self, state: Tensor) -> Tensor:
        return state[:, : self._seen]

    def baselines(self) -> dict[str, Rule]:
        count = len(self.market.names)
        even = torch.tensor([1 / count] * count + [0.0] * bool(self.cash), device="cpu")
        return {"equal weights": lambda obs, _: even.to(obs).expand(len(obs), -1)}
