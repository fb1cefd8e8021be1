"""The batched tensor interface that every env offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from gymnasium.spaces import Space
from torch import Tensor

from riskrl.envs.table import NotFinite, Table
from riskrl.spaces import categories, pack

Transition = tuple[Tensor, Tensor, Tensor | None]
LEAST_NOISE = 2.0**-25  # never 0, so that inverse distribution functions stay finite


class Env(ABC):
    """Many episodes at once, as pure functions of a state that is passed in and out.

    A state is a [n, k] tensor. All randomness arrives as `noise`, [n, noise_size] uniform draws
    from (0, 1) on the run's device. So repeating a state branches an episode, and repeating the
    noise replays one. Nothing resets by itself.
    """

    observation_space: Space
    action_space: Space
    horizon: int | None = None  # the steps after which the task itself is over
    max_steps: int | None = None  # the steps after which a longer episode is cut
    discount: float = 1.0  # used unless the run sets its own
    noise_size: int = 1
    width: int = 65_536  # the most episodes to run side by side
    branches: bool = True  # whether a state is all there is, so that `step` may repeat it

    @abstractmethod
    def reset(self, noise: Tensor) -> Tensor:
        """The first states."""

    @abstractmethod
    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Transition:
        """The next states, [n] costs, and [n] flags of ended episodes (None if none can end early).

        Actions are [n] indices for a Discrete space and [n, size] otherwise.
        """

    def observe(self, state: Tensor) -> Tensor:
        """[n, columns] observations, a category being its index from 0."""
        return state

    def for_head(self, head: str) -> "Env":
        """The variant of this env that a policy head of this name plays."""
        return self

    def table(self, horizon: int) -> Table:
        """The dynamics written out for the exact solvers, as far as `horizon` steps reach."""
        raise NotFinite(f"{self} is not a finite problem, so it has no exact solution")

    def close(self) -> None:  # noqa: B027 (most envs hold nothing)
        """Release processes and files."""

    def __str__(self) -> str:
        return type(self).__name__


def draw_noise(
    env: Env, count: int, device: torch.device, generator: torch.Generator | None = None
) -> Tensor:
    noise = torch.rand(count, env.noise_size, device=device, generator=generator)
    return noise.clamp_(min=LEAST_NOISE)


def as_action(space: Space, actions: Sequence[Any]) -> Tensor:
    """Gymnasium actions as the tensor that `Env.step` takes."""
    packed = torch.from_numpy(pack(space, actions))
    if not categories(space)[0]:
        return packed
    return packed.long() if space.shape else packed.long().squeeze(-1)
