"""Hedging a sold option (Buehler, Gonon, Teichmann and Wood, 2019)."""

import math
from dataclasses import dataclass

import torch
from gymnasium import spaces
from torch import Tensor
from torch.special import ndtr, ndtri

from riskrl.checks import number, unknown, whole
from riskrl.envs.base import Env, Rule, Transition

_MODELS, _SIGNS = ("black_scholes", "heston"), {"call": 1, "put": -1}


@dataclass
class Hedging(Env):
    """Sell a European option and hedge it. The cost is its payoff less the hedge's gains.

    The action is the shares to hold. The agent sees Black and Scholes's d1, its shares and,
    under Heston, the volatility. Each step is marked at the option's Black-Scholes value, which
    leaves the total as it is.
    """

    option: str = "call"
    model: str = "black_scholes"
    spot: float = 1.0
    strike: float = 1.0
    years: float = 0.08
    horizon: int = 20
    volatility: float = 0.2
    drift: float = 0.0
    fee: float = 0.001  # of the value traded
    share_fee: float = 0.0  # for each share traded
    closing: bool = False  # whether the last position is sold, at a fee
    reversion: float = 9.0  # these four are Heston's
    long_variance: float = 0.0625
    variance_volatility: float = 1.0
    correlation: float = -0.5

    differentiable, meaning = True, ("option",)

    def __post_init__(self) -> None:
        for name, choices in (("option", _SIGNS), ("model", _MODELS)):
            if getattr(self, name) not in choices:
                raise unknown(f"env.{name}", getattr(self, name), choices)
        for name in ("spot", "strike", "years", "volatility", "reversion", "long_variance"):
            number(f"env.{name}", getattr(self, name), "(0, inf)")
        for name in ("fee", "share_fee", "variance_volatility"):
            number(f"env.{name}", getattr(self, name), "[0, inf)")
        number("env.drift", self.drift)
        number("env.correlation", self.correlation, "[-1, 1]")
        self.horizon = whole("env.horizon", self.horizon, 1, 1000)
        self._heston, self._sign = self.model == "heston", _SIGNS[self.option]
        self._dt, self.noise_size = self.years / self.horizon, 1 + self._heston
        self.observation_space = spaces.Box(-math.inf, math.inf, (2 + self._heston,))
        self.action_space = spaces.Box(min(self._sign, 0), max(self._sign, 0), (1,))

    def reset(self, noise: Tensor) -> Tensor:
        spread = self.volatility * self.years**0.5
        d1 = math.log(self.spot / self.strike) / spread + spread / 2
        first = [d1, 0, self.volatility, self.spot, self.volatility**2, self.horizon, 0]
        return noise.new_tensor(first).repeat(len(noise), 1)

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Transition:
        _, _, volatility, price, variance, left, mark = state.detach().unbind(1)
        normal, held, shares = ndtri(noise), state[:, 1], action[:, 0]
        shock = volatility * self._dt**0.5
        after = price * (shock * (normal[:, 0] - shock / 2) + self.drift * self._dt).exp()
        if self._heston:  # Euler steps with full truncation
            own = (1 - self.correlation**2) ** 0.5
            mixed = self.correlation * normal[:, 0] + own * normal[:, 1]
            pull = self.reversion * self._dt * (self.long_variance - variance.relu())
            variance = variance + pull + self.variance_volatility * shock * mixed
            volatility = variance.relu().sqrt()

        left = left - 1
        spread = self._spread(volatility, left)
        d1 = (after / self.strike).log() / spread + spread / 2
        value = after * ndtr(d1) - self.strike * ndtr(d1 - spread)
        if self._sign < 0:
            value = value + self.strike - after
        cost = (shares - held).abs() * self._fees(price) + shares * (price - after) + (value - mark)
        if self.closing:
            cost = cost + shares.abs() * ((left == 0) * self._fees(after))
        columns = [d1.clamp(-6, 6), shares, volatility, after, variance, left, value]
        return torch.stack(columns, 1), cost, None

    def observe(self, state: Tensor) -> Tensor:
        return state[:, : 2 + self._heston]

    def delta(self, obs: Tensor) -> Tensor:
        return ndtr(obs[:, :1]) + min(self._sign, 0)

    def baselines(self) -> dict[str, Rule]:
        return {
            "no hedge": lambda obs, _: torch.zeros_like(obs[:, :1]),
            "delta": lambda obs, _: self.delta(obs),
            "Whalley-Wilmott": self._whalley_wilmott,
        }

    def _whalley_wilmott(self, obs: Tensor, time: int) -> Tensor:
        """Trades only to the edge of a band around delta, at a risk aversion of 1."""
        d1, held = obs[:, :1], obs[:, 1:2]
        volatility = obs[:, 2:] if self._heston else torch.full_like(d1, self.volatility)
        spread = self._spread(volatility, torch.full_like(d1, self.horizon - time))
        price = self.strike * (spread * (d1 - spread / 2)).exp()
        gamma = (-d1.square() / 2).exp() / (math.sqrt(2 * math.pi) * price * spread)
        width = (1.5 * self._fees(price) * gamma.square()) ** (1 / 3)
        return held.clamp(self.delta(obs) - width, self.delta(obs) + width)

    def _fees(self, price: Tensor) -> Tensor:
        return self.fee * price + self.share_fee

    def _spread(self, volatility: Tensor, left: Tensor) -> Tensor:
        """Of the log price at expiry; under Heston, by the mean variance until then."""
        years = left * self._dt
        if not self._heston:
            return (volatility * years.sqrt()).clamp(min=1e-9)
        fading = -(-self.reversion * years).expm1() / self.reversion
        total = self.long_variance * (years - fading) + volatility.square() * fading
        return total.clamp(min=1e-18).sqrt()
