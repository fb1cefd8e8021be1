"""Logged episodes as an .npz file, a row a step, under the names that D4RL made usual."""

import io
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.spaces import Space

from riskrl.data.batch import Batch
from riskrl.data.minari import arrays_of, minari_dataset
from riskrl.data.spaces import categories, offsets

REWARDS = "rewards"
_REQUIRED = "observations", "actions", REWARDS, "terminals", "timeouts"
_NEXT = "next_observations"
_PILE = 5  # so many episodes of the longest length show a time limit, even without timeouts
MOST_NUMBERS = 500_000_000


class Log(NamedTuple):
    batch: Batch
    observation_space: Space
    action_space: Space
    horizon: int | None  # the task's time limit, if the episodes show one
    timed_out: bool = False  # whether every episode was ended by a limit
    others: tuple[str, ...] = ()  # the names of further arrays, which may be signals


def read_log(path: str | os.PathLike, columns: Sequence[str] = (REWARDS,), env: Any = None) -> Log:
    """The batch's costs are those `columns`, with rewards negated. The spaces are those of the
    `env`, or else a Minari dataset's, or else what the arrays suggest."""
    needed, file = (*_REQUIRED, *columns), Path(path).expanduser()
    try:
        if file.is_file() or file.suffix == ".npz":
            arrays, others = _from_npz(file, needed)
        else:
            dataset = minari_dataset(str(path))
            env, (arrays, others) = env or dataset, _picked(arrays_of(dataset), needed)
        return _as_log(_checked(arrays), columns, env)._replace(others=others)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _from_npz(path: Path, needed: Sequence[str]) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    if not zipfile.is_zipfile(path):
        raise ValueError("no such .npz file; write one with numpy.savez")
    with np.load(path, allow_pickle=False) as file:
        if sum(x.file_size for x in file.zip.infolist()) > 8 * MOST_NUMBERS:
            raise ValueError(f"it holds over {8 * MOST_NUMBERS:,} bytes; keep fewer episodes")
        return _picked(file, needed)


def _picked(
    file: Mapping[str, np.ndarray], needed: Sequence[str]
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """Those arrays and any next observations, and the names of all that are not standard."""
    if missing := [name for name in needed if name not in file]:
        raise ValueError(f"it has no array {missing[0]!r}, only {', '.join(file)}")
    arrays = {}
    for name in dict.fromkeys((*needed, *{_NEXT} & set(file))):
        try:
            arrays[name] = file[name] + 0
        except (ValueError, TypeError):  # Python objects are never unpickled
            raise ValueError(
                f"{name} is not an array of numbers with rows of one shape; "
                "numpy.stack finds a row that differs"
            ) from None
    return arrays, tuple(name for name in file if name not in (*_REQUIRED, _NEXT))


def _checked(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    lengths = {name: len(array) if array.ndim else 0 for name, array in arrays.items()}
    short, long = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
    if not (count := lengths[short]) or count < lengths[long]:
        raise ValueError(
            f"row {count:,} has no {short}: every array needs a row for each step, and {long} "
            f"has {lengths[long]:,}"
        )
    for name, array in arrays.items():
        rows = array.reshape(count, -1)
        _require(np.isfinite(rows), name, "is NaN or infinite; mend it, or drop its episode")
        if name not in ("observations", "actions", _NEXT):
            if rows.shape[1] != 1:
                raise ValueError(f"{name} must have one number a row, not {rows.shape[1]}")
            arrays[name] = rows[:, 0]
    for name in ("terminals", "timeouts"):
        _require(np.isin(arrays[name], (0, 1)), name, "is neither true nor false")
    ends = np.flatnonzero(arrays["terminals"] + arrays["timeouts"])
    if (first := ends[-1] + 1 if len(ends) else 0) < count:
        raise ValueError(
            f"the episode from row {first:,} on never ends; set terminals or timeouts in its "
            f"last row, {count - 1:,}, or drop it"
        )
    return arrays


def _require(sound: np.ndarray, name: str, fault: str) -> None:
    if not sound.all():
        raise ValueError(f"row {np.argwhere(~sound)[0, 0]:,} of {name} {fault}")


def _as_log(arrays: Mapping[str, np.ndarray], columns: Sequence[str], env: Any) -> Log:
    seen = arrays["observations"]
    following = arrays.get(_NEXT, seen)
    if following.shape != seen.shape:
        raise ValueError(f"{_NEXT} has the shape {following.shape}, and observations {seen.shape}")
    terminal, timeout = arrays["terminals"] > 0, arrays["timeouts"] > arrays["terminals"]
    ends = np.flatnonzero(terminal | timeout)
    lengths = np.diff(ends, prepend=-1)
    longest = lengths == lengths.max()
    limited = longest[timeout[ends]].all() and (timeout.any() or longest.sum() >= _PILE)
    observed = env.observation_space if env else _space_of(np.concatenate([seen, following[ends]]))
    acted = env.action_space if env else _space_of(arrays["actions"], bounded=True)
    action = _packed(arrays["actions"], acted, "actions")
    if categories(acted)[0]:
        action = action.long() if acted.shape else action.long()[:, 0]
    costs = np.column_stack([arrays[x] * (-1.0 if x == REWARDS else 1.0) for x in columns])
    batch = Batch(
        obs=_packed(seen, observed, "observations"),
        action=action,
        cost=torch.from_numpy(costs).double(),
        terminated=torch.from_numpy(terminal | (timeout & limited)),
        truncated=torch.from_numpy(timeout & ~limited),
        final_obs=_packed(following, observed, _NEXT)[ends],
    )
    return Log(batch, observed, acted, int(lengths.max()) if limited else None, not terminal.any())


def _space_of(array: np.ndarray, bounded: bool = False) -> Space:
    """One column of integers is a category. So are several, if they are actions."""
    low, high = array.min(0), array.max(0)
    if array.dtype.kind in "iu" and low.size == 1:
        return spaces.Discrete(high.item() - min(low.item(), 0) + 1, start=min(low.item(), 0))
    if array.dtype.kind in "iu" and bounded:
        return spaces.MultiDiscrete(high - low + 1, start=low)
    if bounded:
        return spaces.Box(np.array(low, np.float32, ndmin=1), np.array(high, np.float32, ndmin=1))
    return spaces.Box(-np.inf, np.inf, array.shape[1:] or (1,))


def _packed(array: np.ndarray, space: Space, name: str) -> torch.Tensor:
    rows, counts = array.reshape(len(array), -1), np.array(categories(space))
    if rows.shape[1] != len(counts):
        raise ValueError(f"{name} has {rows.shape[1]} numbers a row, which does not fit {space}")
    rows = rows - np.array(offsets(space))
    inside = (rows >= 0) & (rows < counts) & (rows % 1 == 0)
    _require(inside | (counts == 0), name, f"lies outside {space}")
    return torch.from_numpy(rows.astype(np.float32))


def log_bytes(log: Log, columns: Sequence[str]) -> bytes:
    """The content of an .npz file that `read_log` reads back."""
    batch = log.batch
    timeouts = batch.truncated | (batch.time + 1 == (log.horizon or 0))
    costs = zip(columns, batch.cost.T.cpu().numpy(), strict=True)
    arrays: dict[str, Any] = {name: 0 - x if name == REWARDS else x for name, x in costs}
    arrays |= {
        "observations": _unpacked(batch.obs, log.observation_space),
        _NEXT: _unpacked(batch.next_obs, log.observation_space),
        "actions": _unpacked(batch.action, log.action_space),
        "terminals": (batch.last & ~timeouts).cpu().numpy(),
        "timeouts": timeouts.cpu().numpy(),
    }
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def _unpacked(values: torch.Tensor, space: Space) -> np.ndarray:
    """In the space's shape. The parts of a Dict or a Tuple stay side by side."""
    rows = values.reshape(len(values), -1).cpu().numpy()
    if any(categories(space)):
        rows = (rows.astype(np.int64) if all(categories(space)) else rows) + offsets(space)
    return rows if space.shape is None else rows.reshape(len(rows), *space.shape)
