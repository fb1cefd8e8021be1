"""Where a portfolio's returns come from: a simulation, or a history of prices."""

import hashlib
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.special import ndtri

from riskrl.checks import whole

_HELD_OUT = 0.2
_LONGEST_BREAK = 14, 5  # a gap is longer than both: in days, and in usual steps between dates
_JUMP, _JUMP_SDS = 1.8, 10  # a factor that needs confirming, if it is that unusual for the asset


class Simulated:
    """Correlated geometric Brownian motions, a month at a step."""

    def __init__(self, drifts: Any, volatilities: Any, correlation: float) -> None:
        try:
            drift, volatility = (
                torch.tensor(x, dtype=torch.float64) for x in (drifts, volatilities)
            )
        except (TypeError, ValueError):
            raise ValueError("env.drifts and env.volatilities must be lists of numbers") from None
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


def _why_so_few(prices: Any) -> str:
    firsts, lasts = (prices.apply(lambda x, end=end: x.dropna().index[end]) for end in (0, -1))
    if lasts.min() < firsts.max():
        return (
            f"{lasts.idxmin()} ends on {lasts.min():%Y-%m-%d}, before {firsts.idxmax()} begins; if "
            "one was renamed, give both one name, or else leave one out with env.columns"
        )
    way_out = f"try without {prices.count().idxmin()}" if len(prices) > 9 else "give more dates"
    return f"{len(prices.dropna())} dates have every asset's price; {way_out}"


class History:
    """A step is a block of `every` rows, drawn from those up to `until`. The rest are held out."""

    noise_size = 1

    def __init__(self, prices: Any, until: Any, every: int | None, horizon: int) -> None:
        import pandas as pd  # it loads slowly, and only this market needs it

        self.names, complete = [str(name) for name in prices.columns], prices.dropna()
        if len(complete) < 3:
            raise ValueError(_why_so_few(prices))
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
        days = complete.index.to_series().diff().dt.days
        gaps = days > max(_LONGEST_BREAK[0], _LONGEST_BREAK[1] * days.median())
        self._stretch, self._complete = gaps.cumsum(), complete  # no return spans two stretches
        whole_blocks = self._stretch[known.index].diff(self.every).to_numpy()[self.every :] == 0
        if not whole_blocks.any():
            raise ValueError(f"no {self.every + 1} dates in a row have prices; lower env.every")
        self.periods = max(1, int(whole_blocks.sum() + self.every - 1) // (self.every * horizon))
        growth = (rows[self.every :] / rows[: -self.every])[whole_blocks]
        self._blocks = torch.from_numpy(growth).float()
        self.fingerprint = hashlib.sha256(rows.tobytes()).hexdigest()[:16]
        marks = complete.iloc[len(known) - 1 :: self.every]  # where steps begin and end
        self.first_held_out = marks.index[0]
        self.held_out = (marks / marks.shift())[self._stretch[marks.index].diff() == 0]  # growth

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
        if gaps.any():
            self.account += (
                f" No return spans the {days.max():.0f} days before {days.idxmax():%Y-%m-%d}"
            )
            self.account += f", or {gaps.sum() - 1} shorter gaps." if gaps.sum() > 1 else "."

    def require_no_jumps(self, confirmed: Any, held_out: bool = False) -> None:
        """A split or a slip of units would be learnt as a return. `confirmed` lists real ones."""
        if confirmed == "all":
            return
        moves = np.log(self._complete).diff()[self._stretch.diff() == 0]
        size = moves.abs()
        usual = 1.5 * size.where(size > 0).median()  # the deviation, were they normal
        # A split of three for two is smaller, but its factor gives it away.
        split = (
            ((size - np.log(1.5)).abs() < 2 * usual) & (moves < 0) & (size > 2 * _JUMP_SDS * usual)
        )
        jumps = (split | ((size > np.log(_JUMP)) & (size > _JUMP_SDS * usual))).stack()
        found = [(f"{date:%Y-%m-%d}", name) for date, name in jumps.index[jumps]]
        allowed = [confirmed] if isinstance(confirmed, str) else list(map(str, confirmed or ()))
        for date, name in found:
            if (date > self.until) == held_out and date not in allowed:
                raise ValueError(
                    f"{name} moves by a factor of {np.exp(moves.loc[date, name]):.3g} on {date}, "
                    "as after a split or a slip of units; mend the prices, or if it is real, add "
                    f"env.confirm=[{','.join([*allowed, date])}] or env.confirm=all"
                )

    def growth(self, noise: Tensor) -> Tensor:
        self._blocks = self._blocks.to(noise.device)
        return self._blocks.index_select(0, (noise[:, 0].double() * len(self._blocks)).long())
