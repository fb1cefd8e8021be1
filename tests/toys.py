"""Small envs, measures and networks of the kind that users write."""

import os

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

import riskrl


class Scripted(gymnasium.Env):
    """Pays 1 a step for `length` steps (for ever if None), and misbehaves on request."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, fault=None, after=0):
        self.length, self.planned, self.sound = length, fault, after

    @property
    def fault(self):
        """It begins `after` so many steps of this copy."""
        return self.planned if self.sound < 0 else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1), {}

    def step(self, action):
        self.time, self.sound = self.time + 1, self.sound - 1
        if self.fault == "raises":
            raise KeyError("the market is closed")
        if self.fault == "dies":
            os._exit(3)
        observation = np.array([np.nan if self.fault == "nan_observation" else self.time], float)
        if self.fault == "shape":
            observation = np.zeros(2)
        reward = np.nan if self.fault == "nan_reward" else 1
        if self.fault == "global_noise":
            reward = np.random.normal() + action
        return observation, reward, self.time == self.length, False, {}


class RareLong(Scripted):
    """A tenth of the episodes last 50 steps and cost 100; the rest end at once, for free."""

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.length = 50 if self.np_random.random() < 0.1 else 1
        return observation, info

    def step(self, action):
        observation, _, done, _, info = super().step(action)
        return observation, -100.0 * (self.time == 50), done, False, info


class Strict(gymnasium.Env):
    """Any pair of spaces; refuses an action outside its own."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward, done = float(np.sum(action)), self.np_random.random() < 0.4
        return self.observation_space.sample(), reward, done, False, {}


class Choices(Strict):
    def __init__(self):
        super().__init__(spaces.Discrete(3), spaces.MultiDiscrete([2, 3]))


class CoinThenGamble(riskrl.Env):
    """A hidden coin pays 0 or 10; then take nothing, or a fair +8 or -4.

    At tail 0.75 the best gain is 10/3 without memory and 14/3 with it.
    """

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)
    horizon = 2

    def reset(self, noise):
        return torch.zeros_like(noise)

    def step(self, state, action, noise):
        heads = (noise[:, 0] < 0.5).float()
        gain = torch.where(state[:, 0] == 0, 10 * heads, action * (12 * heads - 4))
        return torch.ones_like(state), -gain, None


def mean_deviation(costs, weights, weight=0.5):
    mean = (weights * costs).sum(-1, keepdim=True)
    return (weights * (costs + weight * (costs - mean).abs())).sum(-1)


class TinyBody(torch.nn.Module):
    def __init__(self, inputs, size=8):
        super().__init__()
        self.layer = torch.nn.Linear(inputs, size)

    def forward(self, features):
        return self.layer(features).tanh()


def play(agent, env, episodes, discount=1.0):
    """Total costs in a plain Gymnasium loop."""
    totals = np.zeros(episodes)
    for episode in range(episodes):
        observation, _ = env.reset(seed=episode)
        agent.reset()
        reward, done, weight = 0.0, False, 1.0
        while not done:
            action = agent.act(observation, reward)
            assert env.action_space.contains(action)
            observation, reward, terminated, truncated, _ = env.step(action)
            totals[episode] -= weight * np.asarray(reward).item()
            done, weight = terminated or truncated, weight * discount
    return totals


def same_weights(first, second):
    pairs = zip(
        first.policy.state_dict().values(), second.policy.state_dict().values(), strict=True
    )
    return all(torch.equal(a, b) for a, b in pairs) and first.plan == second.plan


for toy in (Scripted, RareLong, Choices):
    gymnasium.register(f"{toy.__name__}-v0", f"{__name__}:{toy.__name__}")


class Target(riskrl.Env):
    """Three times over, pay (a - 1)^2 and a normal cost of deviation a."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(0, 2, (1,))
    horizon, differentiable = 3, True

    def reset(self, noise):
        return torch.zeros_like(noise)

    def step(self, state, action, noise):
        return state, ((action - 1).square() + action * torch.special.ndtri(noise))[:, 0], None


class Road(riskrl.Env):
    """50 steps with nothing to see. In all, slow pays 100, and fast pays N(150, sd 80)."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)
    horizon = 50

    def reset(self, noise):
        return torch.zeros_like(noise)

    def step(self, state, action, noise):
        fast = 3 + 80 / 50**0.5 * torch.special.ndtri(noise[:, 0])
        return state, -fast.where(action == 1, 2), None


class Paying(gymnasium.Env):
    """Ends by itself after `length` steps, or never. A subclass sets what a step costs."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)
    time = 0

    def __init__(self, length=3):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observation(), {}

    def step(self, action):
        self.time += 1
        return self.observation(), -self.cost(action), self.time == self.length, False, {}

    def observation(self):
        return np.zeros(1, np.float32)

    def cost(self, action):
        return 1
