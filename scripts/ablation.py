"""`ppo` with one of its parts taken out: python scripts/ablation.py [SECTION ...] --seeds 2

Figures are gaps closed. To save time, it trains the cold branch alone,
for about as many steps and passes as it gets through Gymnasium.
"""

import math
from collections.abc import Iterator
from functools import partial

import control_benchmark
from runner import Row, main

from riskrl import CVaR

COLD_ALONE = {"COLD_STEPS": 200.0, "WARM_STEPS": 0.0}
WITHOUT = {
    "nothing": {},
    "relabelled budgets": {"KEPT_BUDGETS": 1.0},
    "older batches": {"REPLAY_WINDOW": 0.0},
    "episode priority": {"EPISODE_PRIORITY": 0.0},
    "step priority": {"PRIORITY_FLOORS": (0.0, 1e9)},
    "division by the slope": {"SLOPE_FLOOR": 1e3, "WIDTH_FLOOR": 1e3},
    "the short trace": {"COLD_TRACE": 0.9},
    "the slower actor": {"FULL_RATE_PASSES": math.inf},
    "the KL limit": {"TARGET_KL": 1e9},
    "the faded time": {"TIME_FADE": 0.0},
    "the gain on the excess": {"MEMORY_GAIN": 1.0},
}
OF_A_GAUSSIAN = {
    "the faster deviation": {"NOISE_SPEED": 1.0},
    "the deviation's floor": {"LEAST_LOG_STD": (-5.0, -5.0)},
    "the bound penalty": {"BOUND_PENALTY": 0.0},
}


def cold(env: str, gaussian: bool = True) -> Iterator[Row]:
    settings = {"steps": 500_000, "learner": {"epochs": 6}, "eval_episodes": 100}
    for part, constants in (WITHOUT | (OF_A_GAUSSIAN if gaussian else {})).items():
        name, judge = f"{env} without {part}", control_benchmark.gap_closed
        yield Row(
            name, partial(str, env), CVaR(0.1), judge, settings, tuning=COLD_ALONE | constants
        )


SECTIONS = {
    "courier": list(cold("courier")),
    "speed": list(cold("speed_limit")),
    "long": list(cold("LongRoad1000-v0", gaussian=False)),
}

if __name__ == "__main__":
    main(__doc__, SECTIONS)
