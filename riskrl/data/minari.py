"""A local Minari dataset, as the arrays of a log."""

from pathlib import Path
from typing import Any

import numpy as np


def minari_dataset(name: str) -> Any:
    """By its id or its folder. Nothing is downloaded."""
    try:
        import minari
    except ImportError:
        raise ValueError(
            'no such .npz file; for a Minari dataset, run pip install "riskrl[minari]"'
        ) from None
    if (folder := Path(name).expanduser() / "data").is_dir():
        return minari.MinariDataset(folder)
    try:
        return minari.load_dataset(name, download=False)
    except FileNotFoundError:
        raise ValueError("no such .npz file or local Minari dataset") from None


def arrays_of(dataset: Any) -> dict[str, np.ndarray]:
    """Numbers that every episode has in its infos are arrays too."""
    episodes = []
    for episode in dataset.iterate_episodes():
        seen, steps = _rows(dataset.observation_space, episode.observations), len(episode.rewards)
        infos = {
            name: x[-steps:]  # the first may be that of the reset
            for name, x in (episode.infos or {}).items()
            if np.shape(x) in ((steps,), (steps + 1,))
        }
        episodes.append(
            infos
            | {
                "observations": seen[:-1],
                "next_observations": seen[1:],
                "actions": _rows(dataset.action_space, episode.actions),
                "rewards": episode.rewards,
                "terminals": episode.terminations,
                "timeouts": np.arange(steps) == steps - 1,  # unless it is terminal
            }
        )
    if not episodes:
        raise ValueError("the dataset has no episodes")
    shared = set.intersection(*map(set, episodes))
    return {name: np.concatenate([x[name] for x in episodes]) for name in sorted(shared)}


def _rows(space: Any, values: Any) -> np.ndarray:
    """Minari keeps an array for each part of a Dict or a Tuple. Here they lie side by side."""
    if isinstance(values, dict | tuple):
        keys = space.keys() if isinstance(values, dict) else range(len(values))
        return np.hstack([_rows(space[key], values[key]) for key in keys])
    return values.reshape(len(values), -1)
