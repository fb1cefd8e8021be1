"""Nested risk on default settings: python scripts/nested_benchmark.py [SECTION ...]"""

from collections.abc import Iterator
from functools import partial

import gymnasium
import truth  # noqa: F401 (registers RandomMDP-v0)
from runner import Row, gap_closed, main

import riskrl
from riskrl import CVaR, GymEnv

NESTED = {"objective": "nested"}
MIXES = {0.75: [0.714, 0.194, 0.092], 0.5: [0.773, 0.166, 0.062]}


def share_of_optimum(row: Row, agent: riskrl.Agent) -> float:
    return 100 * agent.result["risk"] / agent.result["optimum"]


def gap(row: Row, agent: riskrl.Agent) -> float:
    return agent.result["gap"]


def distance_from_mix(row: Row, agent: riskrl.Agent) -> float:
    """The largest miss of any weight over 20 episodes."""
    env, misses = gymnasium.make("riskrl/Portfolio-v0"), []
    for seed in range(20):
        (observation, _), done = env.reset(seed=seed), False
        agent.reset()
        while not done:
            misses.append(abs((action := agent.act(observation)) - MIXES[row.risk.tail]).max())
            observation, _, done, _, _ = env.step(action)
    return max(misses)


def stat_arb(how: str, env: object, tails: tuple[float, ...]) -> Iterator[Row]:
    for tail in tails:
        unit, judge, worst = ("%", share_of_optimum, min) if tail > 0.5 else ("gap", gap, max)
        yield Row(f"stat_arb {how} {tail}, {unit}", env, CVaR(tail), judge, NESTED, worst=worst)


def finite(name: str, env: object, aversion: float, seeds: list[int] | None) -> Iterator[Row]:
    for risk in (CVaR(0.5), riskrl.MeanSemideviation(), riskrl.Entropic(aversion)):
        yield Row(
            f"nested {name} {type(risk).__name__}", env, risk, gap_closed, NESTED, seeds=seeds
        )


SECTIONS = {
    "branching": list(stat_arb("branching", lambda: "stat_arb", (1, 0.8, 0.5, 0.2))),
    "adapter": list(stat_arb("adapter", partial(GymEnv, "riskrl/StatArb-v0"), (1, 0.8, 0.2))),
    "inventory": list(finite("inventory", partial(GymEnv, "riskrl/Inventory-v0"), 0.02, None)),
    "random": [
        row
        for seed in range(200, 210)
        for row in finite(
            f"MDP {seed}", partial(GymEnv, "RandomMDP-v0", {"seed": seed}), 0.5, [seed]
        )
    ],
    "portfolio": [
        Row(
            f"portfolio {tail}",
            lambda: "portfolio",
            CVaR(tail),
            distance_from_mix,
            NESTED,
            worst=max,
        )
        for tail in MIXES
    ],
}

if __name__ == "__main__":
    main(__doc__, SECTIONS)
