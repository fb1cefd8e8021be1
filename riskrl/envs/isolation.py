"""Making an env's episodes follow from their seeds, whichever generators it draws from.

This module imports no torch, which keeps workers small and quick to start.
"""

import random
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from riskrl.envs.attributes import Path, at, is_generator, layers


class Global(NamedTuple):
    """A library's global generator."""

    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any]


def global_generators() -> dict[str, Global]:
    legacy: Any = np.random  # its stubs lack the first two
    found = {
        "numpy": Global(legacy.get_bit_generator, legacy.set_bit_generator, legacy.seed),
        "random": Global(random.getstate, random.setstate, random.seed),
    }
    if torch := sys.modules.get("torch"):
        own = torch.default_generator
        found["torch"] = Global(own.get_state, own.set_state, own.manual_seed)
    return found


def seed_all(generators: Iterable[Global], seed: int) -> None:
    for number, generator in enumerate(generators):
        generator.seed(_derived(seed, -2 - number))


class Streams:
    """Private states for the global generators, which are in place inside a `with` block."""

    def __init__(self, names: Iterable[str] | None = None) -> None:
        known = global_generators()
        self.generators = {name: known[name] for name in (known if names is None else names)}
        self._states = {name: generator.get() for name, generator in self.generators.items()}
        if "numpy" in self._states:
            self._states["numpy"] = np.random.MT19937(0)

    def seed(self, seed: int) -> "Streams":
        with self:
            seed_all(self.generators.values(), seed)
        return self

    def __enter__(self, *_: object) -> None:
        for name, generator in self.generators.items():
            state, self._states[name] = self._states[name], generator.get()
            generator.set(state)

    __exit__ = __enter__  # the same swap


def _derived(seed: int, number: int) -> int:
    """Equal seeds could give two generators one stream."""
    return hash((seed, number)) % 2**32


def made(factory: Callable[[], gymnasium.Env]) -> gymnasium.Env:
    """Under one seed, so that what an env draws when it is made is the same in every copy."""
    with Streams().seed(0):
        return factory()


class Isolated:
    """Seeds the env's `own` generators at each reset, and gives it its own `shared` ones.

    An `unlimited` env has its time limits lifted until it is closed. A `borrowed` one stays open.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        shared: Iterable[str] = (),
        own: Iterable[Path] = (),
        unlimited: bool = False,
        borrowed: bool = False,
    ) -> None:
        self.env, self._streams, self._own, self._borrowed = env, Streams(shared), own, borrowed
        timers = [x for x in layers(env) if isinstance(x, TimeLimit) and unlimited]
        self._limits = [(timer, timer._max_episode_steps) for timer in timers]
        for timer in timers:
            timer._max_episode_steps = sys.maxsize
        self.step = self._step if self._streams.generators else env.step

    def reset(self, *, seed: int) -> Any:
        for number, path in enumerate(self._own):
            if is_generator(generator := at(self.env, path)):
                _seed(generator, _derived(seed, number))
        with self._streams.seed(seed):
            return self.env.reset(seed=seed)

    def _step(self, action: Any) -> Any:
        with self._streams:
            return self.env.step(action)

    def close(self) -> None:
        for timer, limit in self._limits:
            timer._max_episode_steps = limit
        if not self._borrowed:
            self.env.close()


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        getattr(generator, "manual_seed", generator.seed)(seed)
