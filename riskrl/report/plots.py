"""A run's pictures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from riskrl.config.keys import constraint_key
from riskrl.report.canvas import COST, MEAN_COLOUR, RISK_COLOUR, canvas, png
from riskrl.report.summary import episodes_name, measure_of, played


def draw_run(result: dict[str, Any], curves: dict[str, Any]) -> dict[str, bytes]:
    """PNG files by name."""
    pictures, title = {}, f"{result['env']}, {measure_of(result)}"
    drawers = {"learning": _regret if "regret" in result else _learning, "costs": _costs}
    for name, draw in drawers.items():
        figure, (axes,) = canvas(title)
        draw(axes, result, curves)
        pictures[name] = png(figure)
    if limits := result["constraints"]:
        figure, panels = canvas(str(result["env"]), len(limits))
        for index, axes in enumerate(panels):
            _limited(axes, result, curves, index)
        pictures["constraints"] = png(figure)
    if "landscape" in curves:
        pictures["policy"] = png(_landscape(title, curves["landscape"]))
    return pictures


def column(curves: dict[str, Any], key: str) -> np.ndarray:
    return np.array([row[key] for row in curves["history"]])


def tail_curve(curves: dict[str, Any], key: str = "costs") -> tuple[np.ndarray, np.ndarray]:
    """Percent of episodes, worst first, and their cost. Unlike a histogram, it needs no bins."""
    costs = np.array(curves[key])[::-1]
    return 100 * (np.arange(len(costs)) + 0.5) / len(costs), costs


def _sources(result: dict[str, Any]) -> tuple[str, str]:
    """Labels for the figures of the batches, and for those at the end."""
    where = "in the log" if result.get("logged_steps") else "in training"
    return where, "estimated" if "logged" in result else "final"


def _learning(axes: Axes, result: dict[str, Any], curves: dict[str, Any]) -> None:
    steps = column(curves, "env_steps")
    where, final = _sources(result)
    series = {key: (f"train/{key}", f"{key} {where}") for key in ("risk", "mean")}
    if "critic/nested_value" in curves["history"][0]:
        series = {"risk": ("critic/nested_value", "the critic's nested value")}
    for (key, (tag, label)), colour in zip(
        series.items(), (RISK_COLOUR, MEAN_COLOUR), strict=False
    ):
        axes.plot(steps, column(curves, tag), color=colour, linewidth=1, label=label)
        if result[key] is not None:
            axes.plot(result["env_steps"], result[key], "o", color=colour, label=f"{final} {key}")
    _mark_branches(axes, curves)
    if neutral := result.get("neutral"):
        axes.axhline(neutral["risk"], color="grey", linestyle="--", label="risk-neutral's risk")
    if result["optimum"] is not None:
        axes.axhline(result["optimum"], color="black", linestyle=":", label="least possible risk")
    axes.set(xlabel="env steps", ylabel=COST)


def _mark_branches(axes: Axes, curves: dict[str, Any]) -> None:
    branches = np.array([row.get("policy/branch", 0) for row in curves["history"]])
    for i, start in enumerate(column(curves, "env_steps")[1:][np.diff(branches) != 0]):
        axes.axvline(start, color="lightgrey", zorder=0, label=None if i else "next branch")


def _limited(axes: Axes, result: dict[str, Any], curves: dict[str, Any], index: int) -> None:
    limit, risks = result["constraints"][index], column(curves, f"{constraint_key(index)}/risk")
    label = ("", "", "") if index else (*_sources(result), "limit")
    axes.plot(column(curves, "env_steps"), risks, color=RISK_COLOUR, linewidth=1, label=label[0])
    axes.plot(result["env_steps"], limit["risk"], "o", color=RISK_COLOUR, label=label[1])
    axes.axhline(limit["limit"], color="black", linestyle=":", label=label[2])
    if not index:
        _mark_branches(axes, curves)
    axes.set_xlabel("env steps")
    axes.set_ylabel(measure_of(limit)[:50], parse_math=False)


def _regret(axes: Axes, result: dict[str, Any], curves: dict[str, Any]) -> None:
    steps, least, most = (column(curves, k) for k in ("env_steps", "regret/least", "regret/most"))
    axes.plot(steps, column(curves, "regret/mean"), color=RISK_COLOUR, label="mean")
    label = f"range of {result['replicas']} replicas"
    axes.fill_between(steps, least, most, color=RISK_COLOUR, alpha=0.2, linewidth=0, label=label)
    axes.set(xlabel="env steps", ylabel="regret so far")


def _costs(axes: Axes, result: dict[str, Any], curves: dict[str, Any]) -> None:
    share, costs = tail_curve(curves)
    axes.plot(share, costs, color="black", linewidth=1.2, label="total cost")
    marks = {key: played(result)[key] for key in ("risk", "mean")}
    for (name, value), colour in zip(marks.items(), (RISK_COLOUR, MEAN_COLOUR), strict=True):
        axes.axhline(value, color=colour, linestyle="--", label=f"{name} {value:.4g}")
    if (tail := curves["tail"]) < 1:
        axes.axvspan(0, 100 * tail, color=RISK_COLOUR, alpha=0.1, label=f"worst {100 * tail:g}%")
    ends = [costs[0], costs[-len(costs) // 50], *marks.values()]
    if curves.get("neutral"):
        neutral, theirs = result["neutral"], tail_curve(curves, "neutral")[1]
        label = f"risk-neutral policy: risk {neutral['risk']:.4g}, mean {neutral['mean']:.4g}"
        axes.plot(share, theirs, color="grey", linewidth=1.2, label=label, zorder=1)
        ends += [theirs[len(theirs) // 200], neutral["risk"], neutral["mean"]]
    best, worst = min(ends), max(ends)
    if best < worst:  # rare huge gains would flatten the tail that matters
        axes.set_ylim(best - 0.05 * (worst - best), worst + 0.05 * (worst - best))
    axes.set(xlabel=f"{episodes_name(result)}, worst first (%)", ylabel=COST)


def _landscape(title: str, found: dict[str, Any]) -> Figure:
    layers = {
        f"action {i}" if len(found["actions"]) > 1 else "action": row
        for i, row in enumerate(found["actions"])
    }
    layers["nested value, by the critic"] = found["values"]
    when = "" if found["time"] is None else f", at step {found['time']}"
    figure, panels = canvas(title + when, len(layers))
    first, *second = found["axes"]
    for axes, (name, values) in zip(panels, layers.items(), strict=True):
        if second:
            grid = np.reshape(values, (len(first), -1)).T
            figure.colorbar(axes.pcolormesh(first, second[0], grid, shading="nearest"))
            axes.set(ylabel="observation 1")
        else:
            axes.plot(first, values, ".-", color=RISK_COLOUR, linewidth=0.6)
        axes.set(xlabel="observation 0", title=name)
    return figure
