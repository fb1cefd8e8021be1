"""Where a portfolio's returns come from: a simulation, or a history of prices."""

import hashlib
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.special import ndtri

from riskrl.checks import whole

_HELD_OUT = 0.2


class Simulated:
    """Correlated geometric Brownian motions, a month at a step."""

    def __init__(self, drifts: Any, volatilities: Any, correlation: float) -> None:
        drift, volatility = (torch.tensor(x, dtype=torch.float64) for x in (drifts, volatilities))
        if drift.ndim != 1 or drift.shape != volatility.shape or not (volatility >= 0).all():
            raise ValueError("env.drifts and env.volatilities need one number for each asset")
        self.names = [f"asset {i + 1}" for i in range(len(drift))]
        self.noise_size = len(drift)
        matrix = correlation + (1 - correlation) * torch.eye(len(drift), dtype=torch.float64)
        root, failed = torch.linalg.cholesky_ex(matrix)
        if failed:
            raise ValueError(f"{len(drift)} assets cannot all have the correlation {correlation}")
        self._trend = ((drift - volatility.square() / 2) / 12).float()
        self._shocks = (root.T * volatility / 12**0.5).float()

    def growth(self, noise: Tensor) -> Tensor:
        self._trend, self._shocks = self._trend.to(noise), self._shocks.to(noise)
        return torch.addmm(self._trend, ndtri(noise), self._shocks).exp()


class History:
    """A step is a block of `every` rows, drawn from those up to `until`. The rest are held out."""

    noise_size = 1

    def __init__(self, prices: Any, until: Any, every: int | None, horizon: int) -> None:
        import pandas as pd  # it loads slowly, and only this market needs it

        self.names, complete = [str(name) for name in prices.columns], prices.dropna()
        if len(complete) < 3:
            rarest = prices.count().idxmin()
            raise ValueError(
                f"{len(complete)} dates have every asset's price; try without {rarest}"
            )
        if until is None:
            until = complete.index[int((1 - _HELD_OUT) * (len(complete) - 1))]
        try:
            end = (
                pd.Timestamp(until)
                if hasattr(until, "year")
                else pd.to_datetime(until, format="%Y-%m-%d")
            )
        except ValueError:
            raise ValueError(
                f"env.train_until must be a date like 2021-12-31, got {until}"
            ) from None
        self.until, known = f"{end:%Y-%m-%d}", complete[complete.index <= end]
        if every is None:  # about a week
            days = (
                (known.index[-1] - known.index[0]).days / (len(known) - 1) if len(known) > 1 else 1
            )
            every = max(1, round(7 / days))
        self.every = whole("env.every", every)
        self.periods = max(len(known) - 1, 0) // (self.every * horizon)
        if self.periods < 1:
            raise ValueError(
                f"an episode spans {self.every * horizon + 1} dates, and only {len(known)} up to "
                f"{self.until} have every asset's price; lower env.every or env.horizon, or move "
                "env.train_until"
            )
        rows = np.ascontiguousarray(known.to_numpy())
        self._blocks = torch.from_numpy(rows[self.every :] / rows[: -self.every]).float()
        self.fingerprint = hashlib.sha256(rows.tobytes()).hexdigest()[:16]
        self.held_out = complete.iloc[len(known) - 1 :: self.every]  # where steps begin and end

        early = int((prices.index < complete.index[0]).sum())
        dropped = prices.attrs["dropped"] | {
            f"before {prices.apply(pd.Series.first_valid_index).idxmax()} begins": early,
            "that lack some asset's price": len(prices) - len(complete) - early,
        }
        shown = ", ".join(self.names[:8] + ["..."] * (len(self.names) > 8))
        reasons = ", ".join(f"{count:,} {why}" for why, count in dropped.items() if count)
        self.account = (
            f"Read {len(self.names)} assets ({shown}) on {len(complete):,} dates, "
            f"{complete.index[0]:%Y-%m-%d} to {complete.index[-1]:%Y-%m-%d}. "
            f"Rows dropped: {reasons or 'none'}. Training uses the {len(known):,} dates up to "
            f"{self.until}, and {len(complete) - len(known):,} are held out. An episode is "
            f"{horizon} steps of {self.every} dates."
        )

    def growth(self, noise: Tensor) -> Tensor:
        self._blocks = self._blocks.to(noise.device)
        return self._blocks.index_select(0, (noise[:, 0].double() * len(self._blocks)).long())
