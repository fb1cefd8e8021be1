"""What each part of `ppo` adds: python scripts/ablation.py [SECTION ...]

A fractional factorial design: each of 16 runs, on a seed of its own, lacks about half of the small
parts. So each part's effect compares eight runs with eight. The large parts go one at a time.
Figures are points of the gap closed. To save time the cold branch trains alone, for about as many
steps and passes as it gets through Gymnasium.
"""

import math
from collections.abc import Iterator
from functools import partial

import control_benchmark
import numpy as np
from runner import Measured, Row, main, table
from scipy.linalg import hadamard

from riskrl import CVaR

COLD_ALONE = {"COLD_STEPS": 200.0, "WARM_STEPS": 0.0}
SMALL = {
    "older batches": {"REPLAY_WINDOW": 0.0},
    "step priority": {"PRIORITY_FLOORS": (0.0, 1e9)},
    "the slower actor": {"FULL_RATE_PASSES": math.inf},
    "the faded time": {"TIME_FADE": 0.0},
    "the gain on the excess": {"MEMORY_GAIN": 1.0},
    "the faster deviation": {"NOISE_SPEED": 1.0},
    "the deviation's floor": {"LEAST_LOG_STD": (-5.0, -5.0)},
}
LARGE = {
    "nothing": {},
    "relabelled budgets": {"KEPT_BUDGETS": 1.0},
    "episode priority": {"EPISODE_PRIORITY": 0.0},
    "division by the slope": {"SLOPE_FLOOR": 1e3, "WIDTH_FLOOR": 1e3},
    "the short trace": {"COLD_TRACE": 0.9},
    "the bound penalty": {"BOUND_PENALTY": 0.0},
}
# [run, part], 1 where the part is kept. With the mirrored runs, no pair of parts mimics a third.
DESIGN = np.vstack([hadamard(8), -hadamard(8)])[:, : len(SMALL)]


def cold(env: str, name: str, constants: dict, seeds: list[int] | None = None) -> Row:
    settings = {"steps": 500_000, "learner": {"epochs": 6}, "eval_episodes": 100}
    named, judge, tuning = partial(str, env), control_benchmark.gap_closed, COLD_ALONE | constants
    return Row(f"{env} {name}", named, CVaR(0.1), judge, settings, seeds=seeds, tuning=tuning)


def runs(env: str) -> Iterator[Row]:
    for seed, signs in enumerate(DESIGN):
        lacking = (part for part, sign in zip(SMALL.values(), signs, strict=True) if sign < 0)
        yield cold(env, "factorial", {k: x for part in lacking for k, x in part.items()}, [seed])
    for part, constants in LARGE.items():
        yield cold(env, f"without {part}", constants)


def effects(measured: Measured) -> None:
    """Least squares. The error comes from what the parts leave unexplained."""
    designed: dict[str, list[float]] = {}
    single = []
    for row, results in measured:
        if row.seeds:
            designed.setdefault(row.name, []).append(results[0][0])
        else:
            single.append((row, results))
    for name, figures in designed.items():
        columns = np.column_stack([DESIGN / 2, np.ones(len(DESIGN))])
        (*gains, mean), (unexplained,), *_ = np.linalg.lstsq(columns, figures)
        error = 2 * math.sqrt(unexplained / (len(DESIGN) - len(SMALL) - 1) / len(DESIGN))
        print(f"{name}: a mean of {mean:.0f}, and gains with a standard error of {error:.0f}")
        for part, gain in zip(SMALL, gains, strict=True):
            print(f"  {gain:+4.0f}  {part}")
    table(iter(single))


ENVS = {"courier": "courier", "speed": "speed_limit", "long": "LongRoad1000-v0"}

if __name__ == "__main__":
    main(__doc__, {section: list(runs(env)) for section, env in ENVS.items()}, effects)
