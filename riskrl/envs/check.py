"""`check_env`: play a few random episodes and name the first thing that is wrong."""

import contextlib
from typing import Any

import gymnasium
import torch
from torch import Tensor

from riskrl.data.spaces import categories, pack, unpack
from riskrl.envs.base import Env, as_action, check_shapes, draw_noise
from riskrl.envs.gym_adapter import GymEnv
from riskrl.seeding import Stream, seeded

_EPISODES, _STEPS = 7, 50


def check_env(env: Any) -> None:
    """Raise ValueError if a tensor env or a Gymnasium env (or its id) would break a run."""
    env = env if isinstance(env, Env) else GymEnv(env)
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gymnasium.Space):
            raise ValueError(f"{env} needs a Gymnasium space as its {name}")
    with contextlib.closing(env):
        first, second = _play(env, outside_seed=0), _play(env, outside_seed=1)
    if len(first) != len(second) or not all(map(torch.equal, first, second)):
        source = "the noise it is given" if env.branches else "np_random, seeded by reset(seed=...)"
        raise ValueError(f"{env} does not repeat itself: draw all randomness from {source}")


def _play(env: Env, outside_seed: int) -> list[Tensor]:
    """The observations and costs under fixed noise and actions."""
    cpu, generator = torch.device("cpu"), torch.Generator().manual_seed(0)
    env.action_space.seed(0)
    trace = []
    with seeded(outside_seed, Stream.SET_UP):
        state = env.reset(draw_noise(env, _EPISODES, cpu, generator))
        check_shapes(env, _EPISODES, (state, torch.zeros(_EPISODES), None))
        for _ in range(min(env.horizon or _STEPS, _STEPS)):
            trace.append(_observation(env, state))
            samples = [env.action_space.sample() for _ in state]
            action = as_action(env.action_space, samples)
            before = state.clone()
            after, cost, done = env.step(state, action, draw_noise(env, len(state), cpu, generator))
            check_shapes(env, len(state), (after, cost, done))
            if not torch.equal(state, before):
                raise ValueError(f"{env} changes the state in place: return a new tensor")
            if not cost.isfinite().all():
                raise ValueError(f"{env} returned a NaN or infinite cost")
            trace.append(cost)
            state = after if done is None else after[~done]
            if len(state) == 0:
                break
    return trace


def _observation(env: Env, state: Tensor) -> Tensor:
    observation, space = env.observe(state), env.observation_space
    if observation.shape != (wanted := (len(state), len(categories(space)))):
        raise ValueError(f"{env} must observe shape {wanted}, not {tuple(observation.shape)}")
    if not observation.isfinite().all():
        raise ValueError(f"{env} returned a NaN or infinite observation")
    obs = observation.float().numpy()
    if (pack(space, unpack(space, obs)) != obs).any():
        raise ValueError(f"{env} returned an observation outside its space {space}")
    return observation
