"""Limits on cost signals: python scripts/constraint_benchmark.py [SECTION ...]"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import fmean

import problems
import torch
import truth
from runner import Row, main

import riskrl
from riskrl import Chance, Constraint, CVaR, Mean
from riskrl.collectors.source import EnvSource
from riskrl.evaluation.evaluate import evaluate
from riskrl.problem import Problem

ROVER_LIMITS = [Constraint(CVaR(0.1), 5.5, "energy"), Constraint(Chance(1), 0.1, "damage")]
SAFE_COURIER = partial(riskrl.Courier, accident=0)
SHORT_COURIER = partial(SAFE_COURIER, horizon=20, dry=0.05, wet=0.2)


def is_met(row: Row, agent: riskrl.Agent) -> float:
    return 100.0 * all(limit["verdict"] == "met" for limit in agent.result["constraints"])


def share_of(best: partial, row: Row, agent: riskrl.Agent) -> float:
    """Of the best mean gain, in percent; 0 unless every limit is `met`."""
    return is_met(row, agent) * agent.result["mean"] / best()


def says_violated(row: Row, agent: riskrl.Agent) -> float:
    return 100.0 * (agent.result["constraint"]["verdict"] == "violated")


def true_risk(row: Row, agent: riskrl.Agent) -> float:
    limit = row.settings["constraint"]
    torch.manual_seed(2**31)
    source = EnvSource(Problem(row.env(), limit.risk, signal=limit.signal))
    return limit.risk(source.play(agent, 250_000).costs).item()


def wrongly_met(row: Row, agent: riskrl.Agent) -> float:
    return is_met(row, agent) * (true_risk(row, agent) > row.settings["constraint"].limit)


def falsely_met(row: Row, agent: riskrl.Agent) -> float:
    """The percentage of 50 verdicts that say `met`, if the limit is just below the policy's risk.

    A short run keeps far inside its own limit, where no verdict could be false.
    """
    limit, env = row.settings["constraint"], row.env()
    edge = replace(limit, limit=0.999 * true_risk(row, agent))
    source = EnvSource(Problem(env, Mean(), constraints=(edge,)))
    verdicts = [evaluate(agent, source, 2000)[0].constraints[0]["verdict"] for _ in range(50)]
    return 2.0 * verdicts.count("met")


def best_rover() -> float:
    return riskrl.solve(problems.ListedRover(), Mean(), constraint=ROVER_LIMITS).optimum


def limited(env: str, limits: object, label: str, judge: object, **more: object) -> Row:
    return Row(f"{env} {label}", partial(str, env), Mean(), judge, {"constraint": limits} | more)


def known(env: str, signal: str, tail: float, limit: float, best: object) -> Row:
    judge = partial(share_of, partial(best, tail, limit))
    return limited(env, (CVaR(tail), limit, signal), f"CVaR {tail} at most {limit}", judge)


def near_the_edge() -> Iterator[Row]:
    for limit in (Constraint(CVaR(0.1), 2.3, "cost"), Constraint(Chance(1), 0.1, "cost")):
        settings = {"constraint": limit, "steps": 20_000, "eval_episodes": 2000}
        name, seeds = f"edge {type(limit.risk).__name__}", list(range(20))
        row = partial(Row, env=SHORT_COURIER, risk=Mean(), settings=settings, seeds=seeds)
        yield row(f"{name}, met", judge=is_met, worst=fmean)
        yield row(f"{name}, met but broken", judge=wrongly_met, worst=max)
        yield row(f"{name}, falsely met (Worst is the mean)", judge=falsely_met, worst=fmean)


def velocity() -> Iterator[Row]:
    for robot, steps in (("Hopper", 3_000_000), ("HalfCheetah", 5_000_000)):
        for risk in (CVaR(0.1), Mean()):
            for figure, judge in {
                "reward": lambda _, agent: -agent.result["mean"],
                "constrained measure": lambda _, agent: agent.result["constraint"]["risk"],
            }.items():
                label, limit = f"{type(risk).__name__}, {figure}", (risk, 25, "cost")
                yield limited(f"riskrl/{robot}Velocity-v0", limit, label, judge, steps=steps)


SECTIONS = {
    "separate": [
        *(known("SafeCourier-v0", "cost", 0.1, x, truth.best_courier_mean) for x in (2.5, 3.5)),
        replace(known("courier", "cost", 0.1, 2.5, truth.best_courier_mean), env=SAFE_COURIER),
        limited("Rover-v0", ROVER_LIMITS, "two limits", partial(share_of, partial(best_rover))),
    ],
    "main": [
        known("three_assets", "main", 0.1, 2, truth.best_asset_mean),
        *(known("betting", "main", 0.2, limit, truth.best_betting_mean) for limit in (10, 0)),
        limited("three_assets", (CVaR(0.1), -2), "CVaR 0.1 at most -2", says_violated),
    ],
    "reachable": [
        limited("river_swim", (CVaR(0.2), -0.08), "CVaR 0.2 at most -0.08", is_met),
        limited("SpeedLimit-v0", (CVaR(0.1), -150), "CVaR 0.1 at most -150", is_met),
    ],
    "edge": list(near_the_edge()),
    "velocity": list(velocity()),
}

if __name__ == "__main__":
    main(__doc__, SECTIONS)
