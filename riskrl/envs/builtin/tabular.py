"""A finite problem from a user's own arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from riskrl.checks import whole
from riskrl.envs.base import Outcomes
from riskrl.envs.finite import FiniteEnv
from riskrl.envs.signals import MAIN


class ArrayEnv(FiniteEnv):
    """States and actions are numbers. A subclass calls `set_arrays`."""

    def set_arrays(self, transitions: Any, costs: Any, start: Any, terminal: Any = ()) -> None:
        prob, named = (
            np.array(transitions, float),
            costs if isinstance(costs, dict) else {MAIN: costs},
        )
        if prob.ndim != 3 or prob.shape[0] != prob.shape[2]:
            raise ValueError(f"transitions must be [state][action][next state], got {prob.shape}")
        arrays = {name: np.array(cost, float) for name, cost in named.items()}
        for cost in arrays.values() or [np.zeros(0)]:
            if cost.shape not in (prob.shape, prob.shape[:2]) or not np.isfinite(cost).all():
                raise ValueError(
                    f"costs must be finite, of shape {prob.shape[:2]} or {prob.shape}; "
                    f"got shape {cost.shape}"
                )
        states, actions, _ = prob.shape
        if np.ndim(start) == 0:
            start = np.arange(states) == whole("start", start, 0, states - 1)
        if np.shape(start) != (states,):
            raise ValueError(f"start must be a state, or {states} probabilities")
        ends = np.isin(np.arange(states), [whole("terminal", s, 0, states - 1) for s in terminal])
        first = _probabilities("start", np.array(start, float))

        # Only possible outcomes are kept, so that a step costs no more than they do.
        possible, successor = _probabilities("transitions", prob).sort(stable=True)
        width = int((possible > 0).sum(-1).max())
        possible, successor = possible[..., -width:], successor[..., -width:]
        full = (torch.from_numpy(x).view(states, actions, -1) for x in arrays.values())
        listed = (cost.expand(-1, -1, states).gather(2, successor) for cost in full)
        done = torch.from_numpy(ends)[successor]
        self.set_outcomes(first, possible, successor, done, dict(zip(arrays, listed, strict=True)))
        if MAIN in arrays:
            self.cost_range = float(arrays[MAIN].min()), float(arrays[MAIN].max())
        self.observation_space = spaces.Discrete(states)
        self.action_space = spaces.Discrete(actions)

    def set_outcomes(
        self, start: Tensor, prob: Tensor, successor: Tensor, done: Tensor, costs: dict[str, Tensor]
    ) -> None:
        """All but `start` are [states, actions, outcomes]."""
        columns = prob, successor.double(), done.double(), *costs.values()
        self._rows, self._actions = torch.stack(columns).flatten(1, 2), prob.shape[1]
        self._start, self._ends, self.cost_signals = start, bool(done.any()), tuple(costs)

    def starts(self) -> tuple[Tensor, Tensor]:
        states = self._start.nonzero()
        return self._start[states[:, 0]], states.double()

    def outcomes(self, state: Tensor, action: Tensor) -> Outcomes:
        self._rows = self._rows.to(state.device)
        pair = state[:, 0].long() * self._actions + action
        prob, successor, done, *costs = self._rows.index_select(1, pair)
        cost = torch.stack(costs, -1) if len(costs) > 1 else costs[0]
        return Outcomes(prob, successor.unsqueeze(-1), cost, done.bool() if self._ends else None)


def _probabilities(name: str, array: np.ndarray) -> Tensor:
    total = array.sum(-1)
    wrong = ~(np.abs(total - 1) < 1e-6) | (array < 0).any(-1)
    if wrong.any():
        place = "".join(f"[{i}]" for i in np.argwhere(np.atleast_1d(wrong))[0][: total.ndim])
        raise ValueError(f"{name}{place} must be probabilities that sum to 1")
    return torch.from_numpy(array / total[..., None])


@dataclass(eq=False)
class Tabular(ArrayEnv):
    """Your own arrays: transitions[s][a][next], and costs[s][a] or costs[s][a][next].

    `start` is a state or a distribution. Entering a state listed in `terminal` ends the episode.
    For several signals, `costs` maps their names to such arrays.
    """

    transitions: Any
    costs: Any
    horizon: int | None = None
    start: Any = 0
    terminal: Any = ()

    def __post_init__(self) -> None:
        if self.horizon is not None:
            self.horizon = whole("horizon", self.horizon)
        self.set_arrays(self.transitions, self.costs, self.start, self.terminal)
