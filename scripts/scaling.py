"""Seconds and peak memory of each job at one size and at ten times that.

python scripts/scaling.py [PATTERN]
"""

import json
import multiprocessing
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import riskrl
from riskrl import CVaR

RNG = np.random.default_rng(0)


def training(learner, env, risk, objective, steps):
    settings = {"learner": learner, "objective": objective, "eval_episodes": 100, "quiet": True}
    return partial(riskrl.train, env, risk, steps=steps, **settings)


def solving(objective, states):
    transitions = RNG.dirichlet([1] * 3, (states, 4))
    dense = np.zeros((states, 4, states))
    np.put_along_axis(dense, RNG.random(dense.shape).argsort()[..., :3], transitions, -1)
    env = riskrl.Tabular(dense, RNG.integers(0, 5, (states, 4)), 30)
    return partial(riskrl.solve, env, CVaR(0.2), objective)


def bounding(risk, count):
    return partial(riskrl.confidence_interval, risk, RNG.beta(2, 5, count), support=(0, 1))


def evaluating(episodes):
    run = riskrl.train("betting", "cvar", steps=5000, eval_episodes=100, quiet=True).folder
    return partial(riskrl.evaluate, run, eval_episodes=episodes)


def reporting(runs):
    """One real run stands for all, at as many tails as a fifth of their number."""
    keys = ["env=coin", "seed=0,1", "steps=4e5", "out=s"]
    subprocess.run(
        [sys.executable, "-m", "riskrl", "sweep", *keys], check=True, capture_output=True
    )
    manifest = json.loads(Path("s/sweep.json").read_text())
    first, manifest["cells"] = manifest["cells"][0], []
    for i in range(runs):
        tail, result = (i // 5 + 1) / runs, Path(f"s/{i}/result.json")
        shutil.copytree(f"s/{first['name']}", result.parent, ignore=shutil.ignore_patterns("*.pt"))
        result.write_text(json.dumps(json.loads(result.read_text()) | {"measure": str(CVaR(tail))}))
        config = first["config"] | {"risk": {"_target_": "riskrl.CVaR", "tail": tail}}
        manifest["cells"].append(
            {"keys": {"risk.tail": tail, "seed": i % 5}, "config": config, "name": str(i)}
        )
    Path("s/sweep.json").write_text(json.dumps(manifest))
    return partial(riskrl.write_report, "s")


def reading(assets):
    prices = 100 * np.exp(0.01 * RNG.normal(size=(7560, assets)).cumsum(0))
    pd.DataFrame(prices.round(4), pd.bdate_range("1995", periods=7560)).add_prefix("A").to_csv(
        "p.csv"
    )
    return partial(riskrl.read_prices, "p.csv")


JOBS = {
    "ppo, steps": (partial(training, "ppo", "inventory", "cvar", "static"), 100_000),
    "reinforce, steps": (partial(training, "reinforce", "guarded_maze", "wang", "static"), 100_000),
    "pathwise, steps": (partial(training, "pathwise", "portfolio", "cvar", "static"), 300_000),
    "actor_critic, steps": (partial(training, "actor_critic", "rapids", "cvar", "nested"), 100_000),
    "distributional, steps": (
        partial(training, "distributional", "rapids", "cvar", "static"),
        2000,
    ),
    "rodi, steps": (partial(training, "rodi", "river_swim", "entropic", "static"), 4000),
    "q_learning, steps": (partial(training, "q_learning", "inventory", "cvar", "nested"), 100_000),
    "thompson, rounds": (partial(training, "thompson", "beta_arms", "gini", "static"), 1000),
    "static solver, states": (partial(solving, "static"), 100),
    "nested solver, states": (partial(solving, "nested"), 100),
    "band, samples": (partial(bounding, CVaR(0.05)), 1_000_000),
    "betting bound, samples": (partial(bounding, riskrl.Entropic(3)), 1_000_000),
    "evaluate, episodes": (evaluating, 1_000_000),
    "report, runs": (reporting, 50),
    "read_prices, assets": (reading, 50),
}


def measure(name, size):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        job, start = JOBS[name][0](size), time.perf_counter()
        job()
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return f"{time.perf_counter() - start:.1f} s, {megabytes:.0f} MB"


if __name__ == "__main__":
    print("| Job | Size | At that size | At ten times |\n|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, (_, size) in JOBS.items():
            if re.search("".join(sys.argv[1:]), name):
                cells = [pool.apply(measure, (name, size * factor)) for factor in (1, 10)]
                print(f"| {name} | {size:,} | {' | '.join(cells)} |", flush=True)
