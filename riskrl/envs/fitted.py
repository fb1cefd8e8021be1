"""A finite problem whose chances are the shares that were seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from riskrl.data.log import Log
from riskrl.data.rows import RowIndex
from riskrl.data.spaces import space_from_data, space_to_data
from riskrl.envs.builtin.tabular import ArrayEnv
from riskrl.envs.counts import MOST_COUNTS, Counts, Steps
from riskrl.envs.signals import MAIN
from riskrl.envs.table import END

_LEAST_VISITS = 2  # of a state, on average; with fewer, the observations are not categories


@dataclass(eq=False, repr=False)
class FittedModel(ArrayEnv):
    """What `riskrl.fit_model` returns. The outcomes are listed as [state][action][outcome]."""

    spaces: list[dict[str, Any]]  # of the observations and the actions, as plain data
    observations: Any
    start: Any
    chances: Any
    successors: Any
    costs: Any
    horizon: int | None = None

    def __post_init__(self) -> None:
        self.observation_space, self.action_space = map(space_from_data, self.spaces)
        start, chances, successors, costs, self._observed = (
            torch.tensor(np.array(x, float))
            for x in (self.start, self.chances, self.successors, self.costs, self.observations)
        )
        self.set_outcomes(start, chances, successors.clamp(min=0), successors == END, {MAIN: costs})

    def observe(self, state: Tensor) -> Tensor:
        return self._observed.to(state.device)[state[:, 0].long()]

    @classmethod
    def of_counts(
        cls,
        env: Any,
        horizon: int | None,
        observations: Tensor,
        starts: np.ndarray,
        counts: Counts,
        tallies: np.ndarray,
    ) -> "FittedModel":
        """`tallies` are those of ordinary steps, and of steps that a limit in time ended. Those
        hide where they led, so they count only for pairs that were not seen otherwise.

        An action that was never tried is the state's usual one at a higher cost, so that no
        optimal policy takes it.
        """
        early, last = np.asarray(tallies[0]), np.asarray(tallies[1])
        ordinary = early.any(-1, keepdims=True)
        seen = np.where(ordinary, early, last)
        visits = seen.sum(-1)
        successors = np.where(ordinary & visits.any(-1)[counts.successor], counts.successor, END)
        seen[~visits.any(-1), :, 0] = 1  # no episode gets there
        actions = np.where(visits > 0, np.arange(visits.shape[1]), visits.argmax(1)[:, None])
        pairs = np.arange(len(visits))[:, None], actions
        surcharge = (visits == 0)[..., None] * (np.abs(counts.cost).max() or 1.0)
        return cls(
            [space_to_data(env.observation_space), space_to_data(env.action_space)],
            observations.numpy(),
            starts / starts.sum(),
            seen[pairs] / seen[pairs].sum(-1, keepdims=True),
            successors[pairs],
            counts.cost[pairs] + surcharge,
            horizon,
        )

    @classmethod
    def of_log(cls, log: Log) -> "FittedModel":
        batch, actions = log.batch, getattr(log.action_space, "n", 0)
        index = RowIndex(torch.from_numpy(np.unique(batch.obs.numpy(), axis=0)))
        if log.action_space.shape or not actions:
            raise ValueError(f"a fitted model needs discrete actions, not {log.action_space}")
        if (states := len(index.rows)) > min(len(batch) / _LEAST_VISITS, MOST_COUNTS / actions / 2):
            raise ValueError(
                f"the log has {states:,} different observations in {len(batch):,} steps, too many "
                "to count; round them first"
            )
        counts, steps = Counts((2,), states, actions), Steps.of(batch, index)
        timed_out = batch.truncated | (batch.time + 1 == (log.horizon or 0))
        counts.add(steps, (timed_out.long().numpy(),))
        starts = np.bincount(steps.state[batch.starts.numpy()], minlength=states)
        return cls.of_counts(log, log.horizon, index.rows, starts, counts, counts.tallies)
