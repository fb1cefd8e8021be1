"""The best mixture of policies within limits, as a linear programme."""

from typing import Any

import numpy as np


def best_mixture(costs: np.ndarray, rows: np.ndarray, limits: np.ndarray, penalty: float) -> Any:
    """SciPy's result for the shares with the least `costs` that keep `rows` within `limits`.

    Its `x` ends with each limit's excess, which costs `penalty`, so there is always a solution.

    >>> best_mixture(np.array([0, -4]), np.array([[0, 2]]), np.array([0.5]), 100).x.tolist()
    [0.75, 0.25, 0.0]
    """
    from scipy.optimize import linprog  # SciPy loads slowly

    excesses = np.eye(len(limits))
    return linprog(
        np.append(costs, [penalty] * len(limits)),
        np.hstack([rows, -excesses]),
        limits,
        [[1] * len(costs) + [0] * len(limits)],
        [1],
    )
