"""What an evaluation finds."""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

import numpy as np
from torch import Tensor

from riskrl.evaluation.bounds.estimates import Estimate
from riskrl.evaluation.bounds.scores import Score, Verdict

_SKETCH_BINS = 2000


class Comparison(TypedDict):
    """Another policy's scores, and the scored policy's risk less its, on the same draws."""

    name: str
    risk: float
    mean: float
    difference: float
    interval: list[float]
    mean_difference: float
    winner: str  # "policy", "baseline" or "undecided"
    episodes: int
    constraints: list[float]  # its risk on each
    constraint: NotRequired[float]  # the first of those
    cut: NotRequired[int]  # its episodes that were stopped early, while the policy's were not


def keeps(row: Any, constraints: Any) -> bool:
    """Whether a baseline's risks are within the limits of those verdicts."""
    return all(
        x <= limit["limit"] for x, limit in zip(row["constraints"], constraints, strict=True)
    )


@dataclass
class Result:
    """Scores of the total cost. They are of the fresh episodes `costs`, unless `exact`."""

    env: str
    score: Score
    mean: Score
    signal: str
    constraints: list[Verdict]
    sampled: Estimate
    totals: Tensor  # [signals, episodes]
    sketch: list[float]
    baselines: list[Comparison] = field(default_factory=list)
    sketches: dict[str, list[float]] = field(default_factory=dict)  # of the baselines
    exact: bool = False
    optimum: float | None = None
    optimum_error: float = 0.0
    gap: float = 0.0
    cut_episodes: int = 0
    first_steps: int | None = None  # if the totals are of only so many steps of endless episodes
    dependent: bool = False  # whether neighbouring costs may depend on each other
    notes: list[str] = field(default_factory=list)

    @property
    def costs(self) -> Tensor:
        return self.totals[0]

    def add(self, row: Comparison, costs: Tensor) -> None:
        self.baselines.append(row)
        self.sketches[row["name"]] = sketch(costs)

    def to_json(self) -> dict[str, Any]:
        sampled = {"risk": self.sampled.value, "interval": list(self.sampled.interval())}
        data = {
            "env": self.env,
            "signal": self.signal,
            **self.score,
            "mean": self.mean["risk"],
            "mean_interval": self.mean["interval"],
            "optimum": self.optimum,
            "exact": self.exact,
            "sampled": sampled | {"mean": float(self.costs.mean())},
            "episodes": len(self.costs),
            "cut_episodes": self.cut_episodes,
            "first_steps": self.first_steps,
            "baselines": self.baselines,
            "constraints": self.constraints,
            "notes": self.notes,
        }
        if self.optimum is not None:
            data |= {"optimum_error": self.optimum_error, "gap": self.gap}
        return data | ({"constraint": self.constraints[0]} if self.constraints else {})


def sketch(costs: Tensor, weights: Tensor | None = None) -> list[float]:
    """The means of 2,000 equally likely bins, ascending. They keep the mean, and most tails."""
    if weights is None:
        mass, moments = np.linspace(0, 1, len(costs) + 1), np.sort(costs.cpu().numpy()) / len(costs)
    else:
        mass, moments = np.append(0, weights.numpy().cumsum()), (weights * costs).numpy()
    totals = np.interp(np.linspace(0, 1, _SKETCH_BINS + 1), mass, np.append(0, moments.cumsum()))
    return (np.diff(totals) * _SKETCH_BINS).tolist()
