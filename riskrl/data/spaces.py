"""Gymnasium spaces as flat arrays, and as plain data that can be stored."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Space

_CATEGORICAL = spaces.Discrete, spaces.MultiDiscrete


class Simplex(spaces.Box):
    """Vectors of `size` shares: none negative, summing to 1."""

    def __init__(self, size: int) -> None:
        super().__init__(0.0, 1.0, (size,), np.float32)

    def sample(self, mask: None = None, probability: None = None) -> np.ndarray:
        return self.np_random.dirichlet(np.ones(self.shape)).astype(np.float32)

    def contains(self, x: Any) -> bool:
        return super().contains(x) and bool(abs(np.sum(x) - 1) < 1e-4)

    def __repr__(self) -> str:
        return f"Simplex({self.shape[0]})"


def _children(space: Space) -> list[tuple[Any, Space]] | None:
    if not hasattr(space, "spaces"):  # the checks below are slow, being of abstract classes
        return None
    if isinstance(space, spaces.Dict):
        return list(space.spaces.items())
    return list(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else None


def require_spaces(env: Any, name: object) -> None:
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), Space):
            raise ValueError(f"{name} needs a Gymnasium space as its {space}")


def categories(space: Space) -> list[int]:
    """For each column of a packed value: its number of categories, or 0 if it is continuous."""
    if (children := _children(space)) is not None:
        return [count for _, child in children for count in categories(child)]
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.flatten().tolist()
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return [0] * int(np.prod(space.shape))
    raise ValueError(
        f"the space {space} is not supported: wrap the env so that it uses Box, Discrete, "
        "MultiDiscrete, MultiBinary, Tuple or Dict"
    )


def whole_ranges(space: Any) -> list[range] | None:
    """For each column of a packed value: the whole numbers that it takes. None if any has more."""
    if (children := _children(space)) is not None:
        parts = [whole_ranges(child) for _, child in children]
        return [x for part in parts for x in part or ()] if all(parts) else None
    if not isinstance(space, spaces.Box):
        return [range(count or 2) for count in categories(space)]
    if space.dtype.kind == "f" or not space.is_bounded():
        return None
    return [range(int(a), int(b) + 1) for a, b in zip(space.low.flat, space.high.flat, strict=True)]


def offsets(space: Space) -> list[int]:
    """For each column of a packed value: what was taken off it, so that it counts from 0."""
    if (children := _children(space)) is not None:
        return [start for _, child in children for start in offsets(child)]
    return np.broadcast_to(getattr(space, "start", 0), space.shape or ()).flatten().tolist()


def pack(space: Any, values: Sequence[Any]) -> np.ndarray:
    """n values of the space -> [n, columns] float32, with categories counted from 0."""
    if (children := _children(space)) is not None:
        return np.hstack([pack(child, [v[key] for v in values]) for key, child in children])
    discrete = isinstance(space, _CATEGORICAL)
    array = _stacked(space, values, np.float64 if discrete else np.float32)
    if discrete:  # a large start would cost float32 its digits
        array = (array - space.start).astype(np.float32)
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        valid = (array >= 0) & (array < count)
    else:
        valid = np.isfinite(array)
    if np.count_nonzero(valid) < valid.size:  # on a few values, far quicker than all()
        culprit = values[np.argwhere(~valid)[0, 0]]
        fault = "lies outside" if np.isfinite(array).all() else "is NaN or infinite, in"
        raise ValueError(f"the value {culprit!r} {fault} the space {space}")
    return array.reshape(len(values), -1)


def _stacked(space: Space, values: Sequence[Any], dtype: type) -> np.ndarray:
    shape = space.shape or ()
    with contextlib.suppress(TypeError, ValueError):
        return np.array(values, dtype).reshape(len(values), *shape)
    rows: list[np.ndarray] = []  # they may still differ only in axes of length 1
    for value in values:
        try:
            rows.append(np.array(value, dtype).reshape(shape))
        except (TypeError, ValueError):
            raise ValueError(f"{value!r} does not have the shape of the space {space}") from None
    return np.stack(rows)


def require_float32(space: Space, values: Sequence[Any]) -> None:
    """Raise if a number varies among `values` by less than float32 can show."""
    for key, child in _children(space) or ():
        require_float32(child, [value[key] for value in values])
    if isinstance(space, spaces.Box):
        array = _stacked(space, values, np.float64).reshape(len(values), -1)
        size, spread = np.abs(array).max(0), np.ptp(array, axis=0)
        for column in np.flatnonzero((1e-13 * size < spread) & (spread < 1e-7 * size)):
            if size[column] > 1e4:  # a smaller one varies by rounding alone
                raise ValueError(
                    f"a number near {size[column]:.3g} varies by only {spread[column]:.3g}, which "
                    "float32 loses; subtract its offset in the env"
                )


def unpack(space: Any, array: np.ndarray) -> list[Any]:
    """The inverse of `pack`."""
    if (children := _children(space)) is not None:
        ends = np.cumsum([len(categories(child)) for _, child in children])[:-1]
        blocks = zip(children, np.hsplit(array, ends), strict=True)
        rows = list(zip(*(unpack(child, block) for (_, child), block in blocks), strict=True))
        if isinstance(space, spaces.Dict):
            return [dict(zip(space.spaces, row, strict=True)) for row in rows]
        return rows
    if isinstance(space, spaces.Discrete):
        indices = array.astype(np.int64, copy=False).ravel()
        return (indices + space.start if space.start else indices).tolist()
    array = array.reshape(len(array), *space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        array = array.astype(np.int64) + space.start
    elif isinstance(space, spaces.Box):
        array = (array if space.dtype.kind == "f" else array.round()).clip(space.low, space.high)
    return list(array.astype(space.dtype))


def as_costs(rewards: Any, name: object) -> np.ndarray:
    """Each reward is a number, or an array that holds one."""
    try:
        return -np.array(rewards, np.float64).reshape(len(rewards))
    except (TypeError, ValueError):
        for reward in rewards:
            if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf":
                raise ValueError(f"{name} must give one number as reward: {reward!r}") from None
        return -np.array([np.asarray(reward).item() for reward in rewards], np.float64)


def space_to_data(space: Any) -> dict[str, Any]:
    if (children := _children(space)) is not None:
        kind = "dict" if isinstance(space, spaces.Dict) else "tuple"
        return {"kind": kind, "children": [[key, space_to_data(child)] for key, child in children]}
    if isinstance(space, Simplex):
        return {"kind": "simplex", "size": space.shape[0]}
    if isinstance(space, spaces.Discrete):
        return {"kind": "discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "multi_binary", "shape": list(space.shape)}
    if isinstance(space, spaces.MultiDiscrete):
        fields = {"kind": "multi_discrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    else:
        fields = {"kind": "box", "low": space.low.tolist(), "high": space.high.tolist()}
    return {**fields, "dtype": space.dtype.name}


def space_from_data(data: dict[str, Any]) -> Space:
    match data["kind"]:
        case "dict":  # a list of pairs keeps its order, where a dict would be sorted
            return spaces.Dict([(key, space_from_data(child)) for key, child in data["children"]])
        case "tuple":
            return spaces.Tuple([space_from_data(child) for _, child in data["children"]])
        case "simplex":
            return Simplex(data["size"])
        case "discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "multi_binary":
            return spaces.MultiBinary(data["shape"])
        case "multi_discrete":
            return spaces.MultiDiscrete(data["n"], data["dtype"], start=data["start"])
    low, high = (np.array(data[end], data["dtype"]) for end in ("low", "high"))
    return spaces.Box(low, high, dtype=data["dtype"])
