"""Any Gymnasium env behind the batched tensor interface."""

import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from torch import Tensor

from riskrl.checks import span, whole
from riskrl.data.spaces import pack, unpack
from riskrl.envs.base import Env, Transition
from riskrl.envs.gym_table import read_table
from riskrl.envs.gym_view import GymView
from riskrl.envs.native import NativeEnvs
from riskrl.envs.table import Table
from riskrl.envs.vector import Factory, SubprocessEnvs, SyncEnvs
from riskrl.seeding import Stream, seeded

Source = SyncEnvs | SubprocessEnvs | NativeEnvs

_LEAST_NATIVE = 16  # episodes; fewer are quicker one by one


@dataclass
class GymEnv(Env):
    """A Gymnasium env, by its id; from Python also as a class, a factory or an instance.

    `max_steps` replaces the env's time limit. `width` copies run side by side, in `workers`
    processes if that is above 0. `totals` is the range of an episode's total cost, if you know it.
    """

    id: Any
    kwargs: dict[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    workers: int = 0
    width: int = 256
    totals: tuple[float, float] | None = None

    noise_size = 2  # 48 bits for an episode's seed
    branches = False  # a state is a copy's number and its observation; the rest is in the copy

    def __post_init__(self) -> None:
        if self.max_steps is not None:
            self.max_steps = whole("env.max_steps", self.max_steps)
        self.workers = whole("env.workers", self.workers, 0, 256)
        self.width = whole("env.width", self.width)
        self.totals = None if self.totals is None else span("env.totals", self.totals)
        if not isinstance(self.kwargs, dict):
            raise ValueError("env.kwargs must be a mapping, such as env.kwargs.is_slippery=false")
        try:
            factory = self._factory()
            self.example = factory()
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise ValueError(f"cannot make the env {self}: {error}") from error
        if not isinstance(self.example, gymnasium.Env):
            raise ValueError(f"{self} is not a single Gymnasium env")
        self.observation_space = self.example.observation_space
        self.action_space = self.example.action_space
        self.horizon = _time_limit(self.example)
        if (source := self.source) is not self:
            self.horizon, self.discount = source.horizon, source.discount
        self._envs = SubprocessEnvs(factory, self.workers) if self.workers else SyncEnvs(factory)

    def _factory(self) -> Factory:
        if isinstance(self.id, gymnasium.Env):
            return partial(copy.deepcopy, self.id)
        if callable(self.id):
            return partial(self.id, **self.kwargs)
        if not isinstance(self.id, str):
            raise ValueError(f"env.id must name a Gymnasium env, such as CartPole-v1: {self.id!r}")
        options = {"disable_env_checker": True, **self.kwargs}
        if self.max_steps:
            options["max_episode_steps"] = -1
        # A spec, unlike an id, also works in a worker that never saw the env registered.
        with gymnasium.make(self.id, **options) as env:
            spec = gymnasium.spec(env.spec.id) if env.spec else self.id
        return partial(gymnasium.make, copy.copy(spec), **options)

    def vector_env(self, count: int) -> Source:
        """What plays `count` episodes side by side the fastest."""
        return self._native if count >= _LEAST_NATIVE and self._native else self._envs

    @cached_property
    def _native(self) -> NativeEnvs | None:
        spec = self.example.spec if isinstance(self.id, str) and not self.max_steps else None
        if spec and spec.vector_entry_point and not spec.additional_wrappers:
            native = NativeEnvs(gymnasium.spec(spec.id), self.kwargs)
            with seeded(0, Stream.SET_UP):  # a resumed run gets here at another moment
                return native if native.plays_like(self.example) else None
        return None

    def start(self, vector_env: Source, indices: list[int], seeds: list[int]) -> np.ndarray:
        """The packed first observations."""
        return self._packed(vector_env.reset(indices, seeds))

    def advance(
        self, vector_env: Source, indices: list[int], action: Tensor
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The packed observations, the costs, and who has ended, if any has."""
        actions = unpack(self.action_space, action.numpy(force=not action.is_cpu))
        observations, rewards, ended = vector_env.step(indices, actions)
        try:
            costs = -np.array(rewards, np.float64).reshape(len(indices))
        except (TypeError, ValueError):
            raise ValueError(f"{self} must give one number as reward: {rewards[0]!r}") from None
        return self._packed(observations), costs, np.array(ended) if any(ended) else None

    def reset(self, noise: Tensor) -> Tensor:
        high, low = (noise.cpu() * 2**24).long().unbind(-1)
        obs = self.start(self._envs, list(range(len(noise))), (high * 2**24 + low).tolist())
        return noise.new_tensor(np.column_stack([np.arange(len(obs)), obs]))

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Transition:
        obs, costs, ended = self.advance(self._envs, state[:, 0].long().tolist(), action)
        after = torch.cat([state[:, :1], state.new_tensor(obs)], 1)
        done = None if ended is None else torch.from_numpy(ended).to(state.device)
        return after, torch.from_numpy(costs).to(state.device), done

    def observe(self, state: Tensor) -> Tensor:
        return state[:, 1:]

    @property
    def source(self) -> Env:
        env = self.example
        while isinstance(env, OrderEnforcing | PassiveEnvChecker):  # these change nothing
            env = env.env
        return env.source if isinstance(env, GymView) else self

    def support(self, horizon: int, discount: float) -> tuple[float, float] | None:
        return (
            self.totals
            if self.totals or self.source is self
            else self.source.support(horizon, discount)
        )

    def table(self, horizon: int) -> Table:
        return read_table(self.example, horizon, str(self))

    def _packed(self, observations: Any) -> np.ndarray:
        try:
            return pack(self.observation_space, observations)
        except ValueError as error:
            raise ValueError(f"{self} returned a bad observation: {error}") from None

    def close(self) -> None:
        self._envs.close()
        if native := vars(self).get("_native"):
            native.close()
        self.example.close()

    def __str__(self) -> str:
        if isinstance(self.id, gymnasium.Env):
            return self.id.spec.id if self.id.spec else type(self.id.unwrapped).__name__
        return str(getattr(self.id, "__name__", self.id))


def _time_limit(env: gymnasium.Env) -> int | None:
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)
