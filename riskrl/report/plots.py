"""A run's pictures."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

RISK_COLOUR, MEAN_COLOUR = "#c0392b", "#2c6fad"


def draw_run(result: dict[str, Any], curves: dict[str, Any]) -> dict[str, bytes]:
    """PNG files by name."""
    pictures = {}
    for name, draw in (("learning", _learning), ("costs", _costs)):
        figure = Figure(figsize=(6.4, 4.4))
        axes = figure.subplots(
            gridspec_kw={"left": 0.13, "right": 0.97, "bottom": 0.25, "top": 0.92}
        )
        draw(axes, result, curves)
        axes.set_title(f"{result['env']}, {result['measure']}", parse_math=False, fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(frameon=False, loc="lower center", ncols=3)
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        pictures[name] = buffer.getvalue()
    return pictures


def _learning(axes: Axes, result: dict[str, Any], curves: dict[str, Any]) -> None:
    steps = [row["env_steps"] for row in curves["history"]]
    for key, colour in (("risk", RISK_COLOUR), ("mean", MEAN_COLOUR)):
        values = [row[f"train/{key}"] for row in curves["history"]]
        axes.plot(steps, values, color=colour, linewidth=1, label=f"{key} while exploring")
        axes.plot(result["env_steps"], result[key], "o", color=colour, label=f"final {key}")
    if result["optimum"] is not None:
        axes.axhline(result["optimum"], color="black", linestyle=":", label="least possible risk")
    axes.set(xlabel="env steps", ylabel="cost (lower is better)")


def _costs(axes: Axes, result: dict[str, Any], curves: dict[str, Any]) -> None:
    # A quantile curve shows atoms and heavy tails, where a histogram depends on its bins.
    costs = np.array(curves["costs"])
    share = 100 * (np.arange(len(costs)) + 0.5) / len(costs)
    axes.plot(share, costs[::-1], color="black", linewidth=1.2, label="total cost")
    for key, colour in (("risk", RISK_COLOUR), ("mean", MEAN_COLOUR)):
        axes.axhline(result[key], color=colour, linestyle="--", label=f"{key} {result[key]:.4g}")
    best, worst = min(costs[len(costs) // 50], result["mean"]), max(costs[-1], result["risk"])
    if best < worst:  # rare huge gains would flatten the tail that matters
        axes.set_ylim(best - 0.05 * (worst - best), worst + 0.05 * (worst - best))
    axes.set(xlabel="fresh episodes, worst first (%)", ylabel="cost (lower is better)")
