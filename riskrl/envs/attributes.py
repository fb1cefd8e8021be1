"""What a Gymnasium env holds, found by walking its attributes. This module imports no torch."""

import inspect
import logging
import random
import types
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import gymnasium
import numpy as np

Path = tuple[Any, ...]  # keys from the outermost wrapper inwards

_MOST_VALUES, _MOST_ITEMS, _MOST_BYTES = 3000, 100, 10_000_000  # in all, a container, an array
_OPAQUE = type, types.ModuleType, logging.Logger, gymnasium.envs.registration.EnvSpec


def layers(env: gymnasium.Env) -> list[gymnasium.Env]:
    """The wrappers from the outside in, and then the env itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def parts(value: Any) -> Mapping[Any, Any]:
    """By key. Writing to the result changes the value only if that is a dict or an object."""
    if isinstance(value, list | tuple | deque):
        return types.MappingProxyType(dict(enumerate(islice(value, _MOST_ITEMS))))
    if isinstance(value, types.FunctionType):
        named = {name: value.__globals__.get(name) for name in value.__code__.co_names}
        envs = {name: x for name, x in named.items() if isinstance(x, gymnasium.Env)}
        return types.MappingProxyType(envs | dict(inspect.getclosurevars(value).nonlocals))
    if isinstance(value, _OPAQUE):
        return {}
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def walk(env: gymnasium.Env) -> dict[Path, Any]:
    """Breadth first, so that a large table hides none of the attributes beside it."""
    found: dict[Path, Any] = {}
    starts = [(("env",) * depth, layer) for depth, layer in enumerate(layers(env))]
    waiting, seen = deque(starts), {id(layer) for _, layer in starts}
    while waiting and len(found) < _MOST_VALUES:
        path, value = waiting.popleft()
        for key, part in islice(parts(value).items(), _MOST_ITEMS if type(value) is dict else None):
            found[*path, key] = part
            if id(part) not in seen and not isinstance(part, int | float | str):
                seen.add(id(part))
                waiting.append(((*path, key), part))
    return found


def at(env: gymnasium.Env, path: Path) -> Any:
    value: Any = env
    for key in path:
        value = parts(value).get(key)
    return value


def is_generator(value: Any) -> bool:
    kind = type(value)
    of_torch = repr(kind) == "<class 'torch._C.Generator'>"
    return of_torch or kind in (np.random.Generator, np.random.RandomState, random.Random)


def fingerprint(value: Any) -> Any:
    """Equal for equal values, but for their parts. An iterator is never known to be unchanged."""
    if value is None or isinstance(value, int | float | str | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray):
        small = value.dtype != object and value.nbytes <= _MOST_BYTES
        return zlib.crc32(value.tobytes()) if small else value.shape
    if isinstance(value, np.random.Generator):
        return fingerprint(value.bit_generator)
    if isinstance(value, np.random.BitGenerator):
        return fingerprint_of_state(value.state)
    if is_generator(value):
        read = value.getstate if isinstance(value, random.Random) else value.get_state
        return fingerprint_of_state(read())
    if type(value).__name__ == "Tensor":
        return fingerprint(value.detach().cpu().double().numpy())
    if isinstance(value, Iterator):
        return object()
    return len(value) if isinstance(value, list | tuple | deque | dict | set) else type(value)


def fingerprint_of_state(state: Any) -> Any:
    """Of a generator's state, with all of its parts."""
    if isinstance(state, dict | tuple):
        return [*map(fingerprint_of_state, state.values() if isinstance(state, dict) else state)]
    return fingerprint(state)
