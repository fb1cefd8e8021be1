"""Problems given as lists of outcomes, and their least CVaR by induction over the cost so far.

The five after `COURIER` differ in length, kind of action, scale, rarity of the disaster, and
whether actions move the state.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import gymnasium
import numpy as np
from gymnasium import spaces

END = -1
SHARE = spaces.Box(0, 1, (1,))


@dataclass
class Listed(gymnasium.Env):
    """`outcomes(state, action)` lists (probability, next state, cost). The first state is 0."""

    outcomes: Callable
    states: int
    action_space: spaces.Space
    horizon: int
    tail: float
    grid: tuple[float, float, float]  # of the cost beyond the threshold: least, most and step

    def __post_init__(self) -> None:
        self.observation_space = spaces.Discrete(self.states)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        draw = self.np_random.random()
        action = float(action[0]) if self.action_space is SHARE else action
        for probability, state, cost in self.outcomes(self.state, action):  # noqa: B007
            if (draw := draw - probability) < 0:
                break
        self.state = max(state, 0)
        return self.state, -cost, state == END, False, {}

    def actions(self) -> list:
        if isinstance(self.action_space, spaces.Box):
            return np.linspace(0, 1, 41).tolist()
        if isinstance(self.action_space, spaces.Discrete):
            return list(range(self.action_space.n))
        return list(itertools.product(*map(range, self.action_space.nvec)))

    def solve(self) -> tuple[float, float]:
        """The least CVaR, and that of the policy with the least mean."""
        low, high, step = self.grid
        excess = np.arange(low, high + step / 2, step)
        table = [[self.outcomes(s, a) for a in self.actions()] for s in range(self.states)]
        best = neutral = np.tile(excess.clip(0), (self.states + 1, 1))  # the last row is END's
        mean = np.zeros(self.states + 1)

        def backup(values, outcomes):
            return sum(
                p * (np.interp(excess + c, excess, values[s]) + (excess + c - high).clip(0))
                for p, s, c in outcomes
            )

        for _ in range(self.horizon):
            means = np.array([[sum(p * (c + mean[s]) for p, s, c in o) for o in r] for r in table])
            rows = [np.min([backup(best, outcomes) for outcomes in row], 0) for row in table]
            theirs = [backup(neutral, r[a]) for r, a in zip(table, means.argmin(1), strict=True)]
            best, neutral = np.stack([*rows, best[END]]), np.stack([*theirs, neutral[END]])
            mean = np.append(means.min(1), 0)
        return tuple(float((values[0] / self.tail - excess).min()) for values in (best, neutral))


def courier(wet, speed):
    crash = (0.04 if wet else 0.01) * speed**2
    roads, costs = [(0.9, wet), (0.1, 1 - wet)], [(1 - crash, -speed), (crash, 30 - speed)]
    return [(p * q, road, cost) for p, road in roads for q, cost in costs]


def machine(wear, service):
    """Running pays 1 and wears the machine. A breakdown costs 60, and a service 4."""
    if service:
        return [(1.0, 0, 4.0)]
    broken = 0.001 * wear**2
    return [(broken, 0, 60.0), (0.1, min(wear + 1, 4), -1.0), (0.9 - broken, wear, -1.0)]


def insurance(_, cover):
    """A month brings a loss of half a million with chance 0.02. Cover costs twice its worth."""
    return [(0.98, 0, 20_000 * cover), (0.02, 0, 20_000 * cover + 500_000 * (1 - cover))]


def ledge(place, stride):
    """Walk 24 paces, one to three at a time. Each step costs 0.001, and a fall 0.2."""
    fall, place = (0, 0.0005, 0.003)[stride], place + stride + 1
    return [(1 - fall, END if place >= 24 else place, 0.001), (fall, END, 0.2)]


def servers(queue, switches):
    """Each of two servers costs 0.1 a step while on. Overflowing a queue of 5 costs 25."""
    on = int(switches[0]) + int(switches[1])
    served, cost = 0.08 + 0.2 * on, 0.1 * on
    arrival = (0.12, queue + 1, cost) if queue < 5 else (0.12, 5, cost + 25)
    return [arrival, (served, max(queue - 1, 0), cost), (0.88 - served, queue, cost)]


def dam(level, release):
    """Each of four levels of water pays 0.5. Releasing lowers it, and the top two may flood."""
    flood, pay = (0, 0, 0.001, 0.008)[level], -0.5 * level
    down, up = 0.5 * release, 0.3 * (1 - release)
    moves = [(down, max(level - 1, 0), pay), (up, min(level + 1, 3), pay)]
    return [*moves, (flood, level, pay + 50), (1 - down - up - flood, level, pay)]


COURIER = Listed(courier, 2, SHARE, 200, 0.1, (-90, 200, 0.025))
NEW = {
    "machine": Listed(machine, 5, spaces.Discrete(2), 300, 0.1, (-200, 400, 1)),
    "insurance": Listed(insurance, 1, SHARE, 12, 0.05, (-1.5e6, 1e6, 500)),
    "ledge": Listed(ledge, 24, spaces.Discrete(3), 24, 0.02, (-0.3, 0.3, 0.001)),
    "servers": Listed(servers, 6, spaces.MultiDiscrete([2, 2]), 500, 0.1, (-250, 100, 0.1)),
    "dam": Listed(dam, 4, SHARE, 100, 0.1, (-150, 200, 0.5)),
}
for name, env in NEW.items():
    gymnasium.register(f"{name}-v0", lambda env=env: replace(env), max_episode_steps=env.horizon)
