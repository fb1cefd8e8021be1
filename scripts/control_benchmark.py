"""Static risk on control problems: python scripts/control_benchmark.py [SECTION ...]

`quick` takes a few minutes, for daily work. Every figure is a cost, but for the gaps closed.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import listed
import problems  # noqa: F401 (registers its envs)
import torch
from runner import Row, main
from scipy import stats

import riskrl
from riskrl import CVaR, Mean
from riskrl.collectors.source import EnvSource
from riskrl.problem import Problem
from riskrl.training.build import make_env

TAIL = CVaR(0.1)
TWINS = {"Courier-v0": "courier", "SpeedLimit-v0": "speed_limit"}  # the same, and quicker to play
NAMES = {twin: name for name, twin in TWINS.items()}


def binomial_cvar(trials: int, chance: float, loss: float, gain: float) -> float:
    counts = range(40)
    return TAIL([loss * k - gain for k in counts], stats.binom.pmf(counts, trials, chance)).item()


def rare_cvar() -> float:
    """Of always being hasty."""
    weights = [0.0005 * 0.9995**time for time in range(10)]
    costs = [100 - 2 * time for time in range(10)]
    return CVaR(0.01)([*costs, -20], [*weights, 1 - sum(weights)]).item()


# The optimum and the risk-neutral policy's risk. At full throttle, the speed sums to 392 and is
# above 1 for 197 steps. Held at 1 from the fourth step, it sums to 199.1; at 0.99, to 197.1.
KNOWN = {
    **{f"NoisyRoad{n}-v0": lambda: (-100, -150 + 80 * 1.75498) for n in (50, 200, 1000)},
    **{
        f"LongRoad{n}-v0": lambda n=n: (-100, binomial_cvar(n, 1 / n, 50, 200))
        for n in (50, 200, 1000)
    },
    "Rare-v0": lambda: (-10, rare_cvar()),
    "SpeedLimit-v0": lambda: (-197.1, binomial_cvar(197, 0.005, 100, 392)),
    "Courier-v0": listed.COURIER.solve,
    **{f"{name}-v0": env.solve for name, env in listed.NEW.items()},
}
RISKS = {"Rare-v0": CVaR(0.01)} | {f"{name}-v0": CVaR(x.tail) for name, x in listed.NEW.items()}


def fresh_costs(env: str, agent: riskrl.Agent) -> torch.Tensor:
    """On the same draws for every run."""
    with contextlib.closing(make_env(TWINS.get(env, env))) as world:
        steps = 4e6 if world.branches else 1e6
        problem = Problem(world, Mean())
        torch.manual_seed(2**31)
        count = min(100_000, max(300, int(steps / problem.horizon)))
        return EnvSource(problem).play(agent, count).costs


def gap_closed(row: Row, agent: riskrl.Agent) -> float:
    optimum, neutral = KNOWN[NAMES.get(row.env(), row.env())]()
    reached = row.risk(fresh_costs(row.env(), agent)).item()
    return 100 * (neutral - reached) / (neutral - optimum)


# The run's neutral branch repeats a run for the mean, and is scored on the same fresh draws.
BESIDE_NEUTRAL = {
    "risk": lambda _, agent: agent.result["risk"],
    "the neutral policy's": lambda _, agent: agent.result["neutral"]["risk"],
    "its mean": lambda _, agent: agent.result["neutral"]["mean"],
    "surely worse by": lambda _, agent: max(0, agent.result["neutral"]["interval"][0]),
}


def rows(*envs: str, risks: tuple[riskrl.Risk, ...] = (), **settings: object) -> Iterator[Row]:
    """A known optimum gives the gap closed. Otherwise the yardstick is the risk-neutral policy."""
    for env in envs:
        for risk in risks or (RISKS.get(env, TAIL),):
            length = "".join(f" {value}" for value in settings.values())
            name, named = f"{env}{length} {type(risk).__name__}", partial(str, env)
            if env in KNOWN and not risks:
                yield Row(f"{name}, gap closed", named, risk, gap_closed, settings)
                continue
            for figure, judge in BESIDE_NEUTRAL.items():
                yield Row(f"{name}, {figure}", named, risk, judge, settings, worst=max)


ROADS = [f"{road}Road{n}-v0" for road in ("Noisy", "Long") for n in (50, 200, 1000)]
OTHERS = riskrl.EVaR(0.1), riskrl.Wang(1.0), riskrl.MeanSemideviation()
QUICK = "NoisyRoad50-v0", "LongRoad200-v0", "Rare-v0", "SpeedLimit-v0", "Courier-v0", "point_mass"
SECTIONS = {
    "quick": [replace(row, seeds=[0]) for row in rows(*QUICK, steps=600_000)],
    "known": list(rows("Courier-v0", "SpeedLimit-v0", "Rare-v0", *ROADS)),
    "classic": list(rows("Pendulum-v1", "Taxi-v4", "point_mass", "CartPole-v1", "Acrobot-v1"))
    + list(rows("CliffWalkingSlippery-v1")),
    "physics": list(rows("LunarLander-v3", "RiskyCheetah-v0")),
    "measures": list(
        rows("Courier-v0", "NoisyRoad200-v0", "point_mass", "Pendulum-v1", risks=OTHERS)
    ),
    "new": list(rows(*(f"{name}-v0" for name in listed.NEW))),
}

if __name__ == "__main__":
    main(__doc__, SECTIONS)
