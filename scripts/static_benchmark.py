"""Train on default settings and print the tables of docs/benchmarks.md.

    python scripts/static_benchmark.py [SECTION ...] [--seeds 5] [--out runs/static]

Each run has a process and a core of its own. Finished runs in --out are reused.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import filelock
import truth

import riskrl
from riskrl import CVaR, GymEnv, Mean


@dataclass
class Row:
    """`judge` turns a finished run into the figure that the table shows."""

    name: str
    env: Callable[[], object]
    risk: riskrl.Risk
    judge: Callable[["Row", riskrl.Agent], float]
    settings: dict = field(default_factory=dict)
    baseline: float | None = None
    seeds: list[int] | None = None


def exact_risk(row: Row, policy: object) -> float:
    law = riskrl.cost_distribution(row.env(), policy)
    return row.risk(law.costs, law.weights).item()


def gap_closed(row: Row, agent: riskrl.Agent, optimum: float | None = None) -> float:
    """In percent, from the risk-neutral optimal policy, or the random one if that is near best."""
    optimum, baseline = agent.result["optimum"] if optimum is None else optimum, row.baseline
    if baseline is None:
        neutral, random = exact_risk(row, "neutral"), exact_risk(row, "random")
        baseline = neutral if neutral - optimum >= 0.1 * (random - optimum) else random
    return 100 * (baseline - exact_risk(row, agent)) / (baseline - optimum)


def gap_closed_by_enumeration(row: Row, agent: riskrl.Agent) -> float:
    env = row.env()
    costs, weights = truth.every_distribution(env.example.unwrapped, env.horizon)
    return gap_closed(row, agent, row.risk(costs, weights).min().item())


def gap_closed_by_another_tail(row: Row, agent: riskrl.Agent) -> float:
    tail = row.settings["asked"]
    asked = Row(row.name, row.env, CVaR(tail), gap_closed, baseline=row.baseline)
    return gap_closed(asked, agent.with_tail(tail), riskrl.solve(row.env(), CVaR(tail)).optimum)


def mean_reward(row: Row, agent: riskrl.Agent) -> float:
    return -agent.result["mean"]


def share_of_best_mean(row: Row, agent: riskrl.Agent) -> float:
    """In percent; 0 unless the verdict is `met`."""
    risk, limit = row.settings["constraint"]
    if row.env() == "betting":
        best = truth.best_betting_mean(risk.tail, limit)
    else:
        best = truth.best_asset_mean(risk.tail, limit)
    return 100 * agent.result["mean"] / best * (agent.result["constraint"]["verdict"] == "met")


def says_violated(row: Row, agent: riskrl.Agent) -> float:
    return 100.0 * (agent.result["constraint"]["verdict"] == "violated")


def named(learner: str) -> Iterator[Row]:
    for env, tails, baseline in [
        ("betting", (0.1, 0.2, 0.3, 0.5), 0.0),
        ("guarded_maze", (0.2,), None),
        ("river_swim", (0.2, 0.5), None),
        ("FrozenLake-v1", (0.5,), 0.0),
    ]:
        for tail in tails:
            name, settings = f"{env} {tail} {learner}", {"learner": learner}
            yield Row(name, lambda env=env: env, CVaR(tail), gap_closed, settings, baseline)


def other_tails() -> Iterator[Row]:
    for asked in (0.1, 0.5):
        name, settings = f"betting 0.2 ppo, asked for {asked}", {"asked": asked}
        yield Row(name, lambda: "betting", CVaR(0.2), gap_closed_by_another_tail, settings, 0.0)


def random_mdps() -> Iterator[Row]:
    for seed in range(100, 110):
        scale = 1000 if seed % 2 else 0.001
        risks = CVaR(0.2), riskrl.Entropic(0.5 / scale), riskrl.MeanVariance(0.2 / scale)
        for risk in risks:
            yield Row(
                f"random MDP {seed} x{scale} {type(risk).__name__}",
                lambda seed=seed, scale=scale: GymEnv(
                    "RandomMDP-v0", {"seed": seed, "scale": scale}
                ),
                risk,
                gap_closed,
                seeds=[seed],
            )


def enumerated() -> Iterator[Row]:
    def env() -> GymEnv:
        sizes = {"states": 4, "actions": 3, "outcomes": 2, "max_episode_steps": 3}
        return GymEnv("RandomMDP-v0", {"seed": 9, **sizes})  # its best policy is not the mean's

    for risk in (riskrl.MeanSemideviation(), riskrl.Wang(1.0)):
        yield Row(f"small MDP {type(risk).__name__}", env, risk, gap_closed_by_enumeration)


def constrained() -> Iterator[Row]:
    for env, tail, limit, judge in [
        ("three_assets", 0.1, 2, share_of_best_mean),
        ("betting", 0.2, 10, share_of_best_mean),
        ("betting", 0.2, 0, share_of_best_mean),
        ("three_assets", 0.1, -2, says_violated),
    ]:
        settings = {"constraint": (CVaR(tail), limit)}
        yield Row(
            f"{env} CVaR {tail} at most {limit}", lambda env=env: env, Mean(), judge, settings
        )


def control(*envs: str, seeds: list[int] | None = None) -> Iterator[Row]:
    for env in envs:
        yield Row(env, lambda env=env: env, Mean(), mean_reward, seeds=seeds)


SECTIONS = {
    "ppo": list(named("ppo")),
    "reinforce": list(named("reinforce")),
    "tails": list(other_tails()),
    "random": list(random_mdps()),
    "enumerated": list(enumerated()),
    "constrained": list(constrained()),
    "control": list(control("CartPole-v1", "Acrobot-v1", "Pendulum-v1")),
    "physics": list(control("LunarLander-v3", "Hopper-v5", seeds=[0])),
}


def train(row: Row, seed: int, folder: Path) -> None:
    settings = {key: value for key, value in row.settings.items() if key != "asked"}
    start = time.perf_counter()
    if folder.exists():
        riskrl.resume(folder, quiet=True)
    else:
        riskrl.train(row.env(), row.risk, seed=seed, out=folder, quiet=True, **settings)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    (folder / "cost.txt").write_text(f"{time.perf_counter() - start} {megabytes}")


def run(job: tuple[str, int, int, Path]) -> tuple[float, str]:
    section, index, seed, out = job
    row = SECTIONS[section][index]
    folder = out / f"{row.name.partition(',')[0]} seed {seed}".replace(" ", "_")
    with filelock.FileLock(f"{folder}.lock"):  # several rows may judge one run
        if not (folder / "cost.txt").exists():
            train(row, seed, folder)
    return row.judge(row, riskrl.load(folder)), (folder / "cost.txt").read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs/static"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    rows = [
        (row, [(section, index, seed, options.out) for seed in row.seeds or range(options.seeds)])
        for section in options.sections or SECTIONS
        for index, row in enumerate(SECTIONS[section])
    ]
    print("| Run | Median | Worst | Seeds | Most seconds | Most MB |\n|---|---|---|---|---|---|")
    with multiprocessing.Pool(os.cpu_count(), maxtasksperchild=1) as pool:
        results = pool.imap(run, [job for _, jobs in rows for job in jobs])
        for row, jobs in rows:
            figures, costs = zip(*(next(results) for _ in jobs), strict=True)
            seconds, megabytes = (max(float(cost.split()[i]) for cost in costs) for i in (0, 1))
            cells = f"{statistics.median(figures):.1f} | {min(figures):.1f} | {len(jobs)}"
            print(f"| {row.name} | {cells} | {seconds:.0f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
