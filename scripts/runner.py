"""What the benchmark scripts share: train rows on default settings, and print a table.

Each run has a process and a core of its own. Finished runs in --out are reused.
"""

import argparse
import multiprocessing
import os
import re
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import filelock

import riskrl
from riskrl.learners import expected_loss
from riskrl.learners.ppo import tuning
from riskrl.learners.replay import distributional
from riskrl.policies import policy

SECTIONS: dict[str, list["Row"]] = {}


@dataclass
class Row:
    """`judge` turns a finished run into the figure that the table shows."""

    name: str  # what follows a comma does not make another run
    env: Callable[[], object]
    risk: riskrl.Risk
    judge: Callable[["Row", riskrl.Agent], float]
    settings: dict = field(default_factory=dict)
    baseline: float | None = None
    seeds: list[int] | None = None
    worst: Callable = min
    tuning: dict = field(default_factory=dict)  # constants of the learner to replace


def exact_risk(row: Row, player: object) -> float:
    if row.settings.get("objective") == "nested":
        return riskrl.nested_risk(row.env(), row.risk, player)
    law = riskrl.cost_distribution(row.env(), player)
    return row.risk(law.costs, law.weights).item()


def gap_closed(row: Row, agent: riskrl.Agent, optimum: float | None = None) -> float:
    """In percent, from the risk-neutral optimal policy, or the random one if that is near best."""
    optimum, baseline = agent.result["optimum"] if optimum is None else optimum, row.baseline
    if baseline is None:
        neutral, random = exact_risk(row, "neutral"), exact_risk(row, "random")
        baseline = neutral if neutral - optimum >= 0.1 * (random - optimum) else random
    return 100 * (baseline - exact_risk(row, agent)) / (baseline - optimum)


def train(row: Row, seed: int, folder: Path) -> None:
    for module in (tuning, distributional, expected_loss, policy):
        vars(module).update({name: x for name, x in row.tuning.items() if hasattr(module, name)})
    start = time.process_time()
    if folder.exists():
        riskrl.resume(folder, quiet=True)
    else:
        riskrl.train(row.env(), row.risk, seed=seed, out=folder, quiet=True, **row.settings)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    (folder / "cost.txt").write_text(f"{time.process_time() - start} {megabytes}")


def run(job: tuple[str, int, int, Path]) -> tuple[float, str]:
    section, index, seed, out = job
    row = SECTIONS[section][index]
    folder = out / f"{row.name.partition(',')[0]} seed {seed}".replace(" ", "_")
    with filelock.FileLock(f"{folder}.lock"):  # several rows may judge one run
        if not (folder / "cost.txt").exists():
            train(row, seed, folder)
    return row.judge(row, riskrl.load(folder)), (folder / "cost.txt").read_text()


Measured = Iterator[tuple[Row, list[tuple[float, str]]]]  # a figure and its cost, for each seed


def table(measured: Measured) -> None:
    print("| Run | Median | Worst | Seeds | Most CPU seconds | Most MB |\n" + "|---" * 6 + "|")
    for row, runs in measured:
        figures, costs = zip(*runs, strict=True)
        seconds, megabytes = (max(float(cost.split()[i]) for cost in costs) for i in (0, 1))
        cells = f"{statistics.median(figures):.4g} | {row.worst(figures):.4g} | {len(runs)}"
        print(f"| {row.name} | {cells} | {seconds:.0f} | {megabytes:.0f} |", flush=True)


def main(
    description: str, sections: dict[str, list[Row]], show: Callable[[Measured], None] = table
) -> None:
    SECTIONS.update(sections)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", default="", help="a pattern that the rows' names must hold")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    rows = [
        (row, [(section, index, seed, options.out) for seed in row.seeds or range(options.seeds)])
        for section in options.sections or sections
        for index, row in enumerate(sections[section])
        if re.search(options.only, row.name)
    ]
    with multiprocessing.get_context("fork").Pool(options.workers, maxtasksperchild=1) as pool:
        results = pool.imap(run, [job for _, jobs in rows for job in jobs])
        show((row, [next(results) for _ in jobs]) for row, jobs in rows)
