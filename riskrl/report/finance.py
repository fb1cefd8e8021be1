"""Pictures of a backtest and of a hedge."""

from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from riskrl.report.canvas import MEAN_COLOUR, RISK_COLOUR, canvas, png

_MOST_ASSETS = 9


def draw_backtest(found: dict[str, Any]) -> dict[str, bytes]:
    dates = np.array(found["dates"], "datetime64[D]")
    wealth, (growth,) = canvas("Wealth in the held-out period")
    for name, path in found["paths"].items():
        growth.plot(dates, path["wealth"], label=name, linewidth=1.8 if name == "policy" else 1)
    growth.set(ylabel="wealth, from 1")

    weights, (split,) = canvas("The policy's weights in the held-out period")
    shares = np.array(found["paths"]["policy"]["shares"]).T
    largest = shares.mean(1).argsort()[::-1][:_MOST_ASSETS]
    layers = {found["assets"][i]: shares[i] for i in largest}
    if len(shares) > _MOST_ASSETS:
        layers["all others"] = 1 - shares[largest].sum(0)
    split.stackplot(
        dates[:-1], *layers.values(), labels=[f" {name}" for name in layers], step="post"
    )
    split.set(ylabel="share of wealth", ylim=(0, 1), xlim=dates[[0, -2]])
    for panel in (growth, split):
        panel.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3))
        panel.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
    return {"wealth": png(wealth), "weights": png(weights, 5)}


def draw_hedge(
    episode: np.ndarray, time: np.ndarray, delta: np.ndarray, held: np.ndarray
) -> dict[str, bytes]:
    figure, (cloud, path) = canvas("The learned hedge against delta", 2)
    middle = time == time.max() // 2
    cloud.scatter(delta[middle], held[middle], s=4, color=RISK_COLOUR, alpha=0.5)
    cloud.axline((0, 0), slope=1, color=MEAN_COLOUR, linewidth=1)
    cloud.set(xlabel="delta", ylabel="shares held", title=f"1,000 paths at step {time.max() // 2}")
    one = episode == 0
    path.step(time[one], delta[one], where="post", color=MEAN_COLOUR, label="delta")
    path.step(time[one], held[one], where="post", color=RISK_COLOUR, label="learned")
    path.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    path.set(xlabel="step", title="One path")
    return {"hedge": png(figure)}
