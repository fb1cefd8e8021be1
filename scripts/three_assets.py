"""Redraw the asset choice of Tamar et al. (2015) on default settings, for both heads.

python scripts/three_assets.py [--seeds 10] [--picture docs/three_assets.png]
"""

import argparse
import json
import multiprocessing
import os
import tempfile
from itertools import product

import gymnasium
import numpy as np
from matplotlib.figure import Figure

import riskrl

MEASURES = ("mean", "mean_semideviation", "mean_std", "cvar")
HEADS = ("softmax", "dirichlet")
ASSETS = {"A1: N(1, 1)": "#2c6fad", "A2: N(4, sd 6)": "#e08a1e", "A3: Pareto 1.5": "#3a9a5c"}


def run(job: tuple[str, str, int]) -> dict:
    head, measure, seed = job
    with tempfile.TemporaryDirectory() as out:
        agent = riskrl.train("three_assets", measure, policy=head, seed=seed, out=out, quiet=True)
        curves = json.loads((agent.folder / "curves.json").read_text())
    action = agent.act(gymnasium.make("riskrl/ThreeAssets-v0").reset()[0])
    shares = np.eye(3)[action] if head == "softmax" else action
    return curves | {"shares": shares, "seconds": agent.result["seconds"]}


def draw(runs: dict[tuple[str, str, int], dict]) -> Figure:
    figure = Figure(figsize=(12, 6.6), layout="constrained")
    grid = figure.subplots(3, len(MEASURES), sharey="row")
    for column, measure in enumerate(MEASURES):
        grid[0, column].set_title(f"risk={measure}")
        for row, head in enumerate(HEADS):
            history, costs = (runs[head, measure, 0][key] for key in ("history", "costs"))
            steps = [point["env_steps"] / 1000 for point in history]
            shares = [[point[f"action/{i}"] for point in history] for i in range(3)]
            grid[row, column].stackplot(steps, shares, labels=ASSETS, colors=ASSETS.values())
            grid[row, column].set(
                xlabel="thousand steps, exploring", xlim=(steps[0], steps[-1]), ylim=(0, 1)
            )
            style = {"softmax": {"color": "0.75"}, "dirichlet": {"histtype": "step", "color": "k"}}
            weights = np.full(len(costs), 100 / len(costs))
            bins = np.arange(-12, 18.1, 0.5)
            grid[2, column].hist(-np.array(costs), bins, weights=weights, label=head, **style[head])
        grid[2, column].set(xlabel="return of the final policy")
    labels = "softmax: chance", "dirichlet: share", "% of episodes"
    for axes, label in zip(grid[:, 0], labels, strict=True):
        axes.set_ylabel(label)
    grid[2, 0].legend(frameon=False)
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--picture", default="docs/three_assets.png")
    options = parser.parse_args()
    jobs = list(product(HEADS, MEASURES, range(options.seeds)))
    with multiprocessing.Pool(os.cpu_count()) as pool:
        runs = dict(zip(jobs, pool.map(run, jobs, chunksize=1), strict=True))
    print("| Head | Measure | A1 | A2 | A3 | Most seconds |\n|---|---|---|---|---|---|")
    for head, measure in product(HEADS, MEASURES):
        seeds = [runs[head, measure, seed] for seed in range(options.seeds)]
        columns = np.array([one["shares"] for one in seeds]).T
        spans = " | ".join(f"{shares.min():.3f} to {shares.max():.3f}" for shares in columns)
        print(f"| {head} | {measure} | {spans} | {max(one['seconds'] for one in seeds):.1f} |")
    draw(runs).savefig(options.picture, dpi=90)


if __name__ == "__main__":
    main()
