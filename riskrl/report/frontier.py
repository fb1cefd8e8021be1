"""A sweep's pictures and tables."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskrl.report.canvas import COST, canvas, png
from riskrl.report.figures import figure
from riskrl.report.plots import column, tail_curve

_MOST_NAMED = 10  # policies in a legend, and measures in the cross table


def _some(items: list[Any]) -> list[Any]:
    places = np.linspace(0, len(items) - 1, min(len(items), _MOST_NAMED))
    return [items[round(place)] for place in places]


def _shown(pair: list[float] | None) -> str:
    return (
        ""
        if pair is None
        else figure(pair[0], pair[1]) + f" ± {pair[1]:.2g}" * (pair[1] > 1e-9 * abs(pair[0]))
    )


def frontier_table(sweep: dict[str, Any]) -> list[list[str]]:
    """Its first row is the heading. Columns that would be empty are left out."""
    rows = [
        ["policy", "seeds", "own risk", "mean", "optimum", "gap", "regret", "constrained", "limit"]
    ]
    for group in sweep["groups"]:
        best = group["optimum"]
        gap = best is not None and round(group["risk"][0] - best, 12)
        within = not any(limit["verdicts"]["violated"] for limit in group["limits"])
        exact = ["", ""] if best is None else [f"{best + 0:.5g}", f"{gap + 0:.3g}" * within]
        scores = [_shown(group["risk"]), _shown(group["mean"]), *exact, _shown(group["regret"])]
        scores.append("; ".join(_shown(limit["risk"]) for limit in group["limits"]))
        verdicts = (
            ", ".join(f"{n} {word}" for word, n in x["verdicts"].items()) for x in group["limits"]
        )
        rows.append([group["name"], str(len(group["runs"])), *scores, "; ".join(verdicts)])
    kept = [cells for cells in zip(*rows, strict=True) if any(cells[1:])]
    return [list(row) for row in zip(*kept, strict=True)]


def cross_table(sweep: dict[str, Any]) -> list[list[str]]:
    measures, rows = _some(sweep["measures"]), []
    for group in sweep["groups"]:
        cells = [
            f"{group['under'][m][0] + 0:.5g}" + " *" * (m == group["measure"]) for m in measures
        ]
        rows.append([group["name"], *cells, group["beaten_by"] or ""])
    return [["policy", *measures, "beaten at its own (*) by"], *rows]


def draw_sweep(sweep: dict[str, Any]) -> dict[str, bytes]:
    drawers = {
        "frontier": ("Each policy under its own measure", _frontier),
        "yardstick": ("All policies under one measure", _yardstick),
        "costs": ("Total costs, with each policy's tail marked", _costs),
        "learning": ("Learning, first seed", _learning),
    }
    if all(group["limits"] for group in sweep["groups"]):
        del drawers["frontier"]
        drawers = {"limits": ("What each limit costs", _limits)} | drawers
    if len(sweep["measures"]) < 2:
        del drawers["yardstick"]
    pictures = {}
    for name, (title, draw) in drawers.items() if sweep["groups"] else ():
        picture, (axes,) = canvas(title)
        draw(axes, sweep)
        longest = max(len(group["name"]) for group in _some(sweep["groups"]))
        pictures[name] = png(picture, max(1, min(3, 75 // (longest + 6))))
    return pictures


def _points(
    axes: Axes, groups: list[dict[str, Any]], risks: list[list[float]], key: str = "mean"
) -> None:
    """Each group's score under `key`, against those risks."""
    named = {group["name"]: f"C{i}" for i, group in enumerate(_some(groups))}
    for group, (risk, width) in zip(groups, risks, strict=True):
        name, (mean, height) = group["name"], group[key]
        style = (
            {"color": named[name], "label": f" {name[:70]}"}
            if name in named
            else {"color": "0.7", "zorder": 1}
        )
        axes.errorbar(risk, mean, height, width, "o", markersize=5, linewidth=1, **style)
    axes.set(ylabel="mean cost (lower is better)")
    means = [group[key] for group in groups]
    for pairs, rescale in ((risks, axes.set_xscale), (means, axes.set_yscale)):
        sizes = [abs(value) for value, _ in pairs]
        if max(sizes) > 10 * np.median(sizes) > 0:  # one bold policy would crowd the rest together
            rescale("symlog", linthresh=10 ** np.floor(np.log10(np.median(sizes))))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.autoscale_view()


def _frontier(axes: Axes, sweep: dict[str, Any]) -> None:
    if not (groups := [group for group in sweep["groups"] if group["risk"]]):
        return
    exact = sorted(
        {(g["optimum"], g["optimal_mean"]) for g in groups if g["optimal_mean"] is not None}
    )
    if exact:
        joined = len({str(g["config"]["env"]) for g in groups}) == 1
        axes.plot(
            *zip(*exact, strict=True),
            ":x" if joined else "x",
            color="black",
            label="exact optima",
            zorder=3,
        )
    unplaced = [
        g["optimum"] for g in groups if g["optimum"] is not None and g["optimal_mean"] is None
    ]
    for i, best in enumerate(dict.fromkeys(unplaced)):
        axes.axvline(
            best,
            color="black",
            linestyle=":",
            linewidth=0.7,
            label="least possible risk" * (i == 0),
        )
    _points(axes, groups, [group["risk"] for group in groups])
    axes.set(xlabel="risk, with 95% intervals over seeds")


def _limits(axes: Axes, sweep: dict[str, Any]) -> None:
    """Along the constraint with the most different limits. A square marks each policy's limit."""
    groups = sweep["groups"]
    columns = zip(*(group["limits"] for group in groups), strict=False)
    limits = max(columns, key=lambda own: len({x["limit"] for x in own}))
    bounds, objectives = [x["limit"] for x in limits], [group["risk"][0] for group in groups]
    axes.plot(bounds, objectives, "s", color="grey", fillstyle="none", markersize=8, label="limit")
    axes.hlines(objectives, bounds, [x["risk"][0] for x in limits], "grey", ":", linewidth=0.8)
    pairs = zip(bounds, (group["optimum"] for group in groups), strict=True)
    if exact := sorted({pair for pair in pairs if pair[1] is not None}):
        axes.plot(*zip(*exact, strict=True), "x", color="black", label="exact optima", zorder=3)
    _points(axes, groups, [x["risk"] for x in limits], "risk")
    across, up = ({x["measure"] for x in rows} for rows in (limits, groups))
    across_name = across.pop() if len(across) == 1 else "the constrained measure"
    axes.set_xlabel(f"{across_name}, with 95% intervals over seeds", parse_math=False)
    up_name = up.pop() if len(up) == 1 else "objective"
    axes.set_ylabel(f"{up_name} (lower is better)", parse_math=False)


def _yardstick(axes: Axes, sweep: dict[str, Any]) -> None:
    groups, measure = sweep["groups"], sweep["yardstick"]
    _points(axes, groups, [group["under"][measure] for group in groups])
    axes.set_xlabel(f"{measure}, with 95% intervals over seeds", parse_math=False)


def _costs(axes: Axes, sweep: dict[str, Any]) -> None:
    ends = []
    for i, group in enumerate(_some(sweep["groups"])):
        curves = group["runs"][0]["curves"]
        share, costs = tail_curve(curves)
        axes.plot(share, costs, color=f"C{i}", linewidth=1, label=f" {group['name'][:70]}")
        inside = (share <= 100 * curves["tail"]) & (curves["tail"] < 1)
        axes.plot(share[inside], costs[inside], color=f"C{i}", linewidth=4, alpha=0.5)
        ends.append((costs[-len(costs) // 10], costs[0]))
    best, worst = np.median([low for low, _ in ends]), max(high for _, high in ends)
    if best < worst:  # a bold policy's rare gains would flatten every tail
        axes.set_ylim(best - 0.05 * (worst - best), worst + 0.05 * (worst - best))
    axes.set(xlabel="episodes of the first seed, worst first (%)", ylabel=COST)


def _learning(axes: Axes, sweep: dict[str, Any]) -> None:
    tags = {
        "regret/mean": "regret so far",
        "critic/nested_value": "the critic's nested value",
        "train/risk": "own risk, while exploring",
    }
    firsts = [(group["name"], group["runs"][0]["curves"]) for group in _some(sweep["groups"])]
    tag = next(tag for tag in tags if all(tag in curves["history"][0] for _, curves in firsts))
    for name, curves in firsts:
        axes.plot(
            column(curves, "env_steps"), column(curves, tag), linewidth=1, label=f" {name[:70]}"
        )
    axes.set(xlabel="env steps", ylabel=tags[tag])
