"""Few steps, and logs: python scripts/off_policy_benchmark.py [SECTION ...]"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import constraint_benchmark
import control_benchmark
import torch
import truth
from runner import Row, exact_risk, gap_closed, main

import riskrl
from riskrl import CVaR, GymEnv, Mean
from riskrl.collectors.source import EnvSource
from riskrl.data.log import REWARDS, Log, log_bytes
from riskrl.evaluation.baselines import RANDOM, RuleActor, baselines_of
from riskrl.policies.actor import Actor
from riskrl.problem import Problem
from riskrl.training.build import make_env

LOGS = Path(tempfile.gettempdir(), "riskrl-benchmark-logs")
LOGGED_STEPS = 100_000
RANDOM_SHARES = {"random": 1.0, "mediocre": 0.3}  # of a logging policy's actions
# What it does otherwise, for the best mean or nearly so.
RULES = {
    "point_mass": lambda obs, _: (10 * (0.1 - obs)).clamp(-1, 1),
    "speed_limit": lambda obs, _: torch.ones_like(obs),
}


def risk(row: Row, agent: riskrl.Agent) -> float:
    return row.risk(control_benchmark.fresh_costs(row.env(), agent)).item()


def few(env: str, measure: riskrl.Risk, steps: int, judge: Callable, **more: object) -> Row:
    settings = {"learner": "distributional", "steps": steps} | more
    name = f"{env} {type(measure).__name__} {steps}"
    return Row(
        name, partial(str, env), measure, judge, settings, worst=max if judge is risk else min
    )


class Dithering:
    """An actor of which a `share` of the actions are random."""

    def __init__(self, actor: Actor, env: riskrl.Env, share: float) -> None:
        self.actor, self.random, self.share = actor, baselines_of(env)[RANDOM], share
        self.signals, self.initial_state = actor.signals, actor.initial_state

    def step(self, obs: torch.Tensor, cost: torch.Tensor, state: torch.Tensor) -> tuple:
        action, after, _ = self.actor.step(obs, cost, state)
        rows = torch.rand(len(obs)) < self.share
        return action.index_put((rows,), self.random.step(obs, cost, state)[0][rows]), after, {}


def with_log(make: Callable[[], object], path: Path, share: float) -> object:
    """The env, once its log is written."""
    if not path.exists():
        env, rule = make_env(make()), RULES.get(str(make()))
        actor = Dithering(RuleActor(rule) if rule else riskrl.solve(env, Mean()).agent, env, share)
        source = EnvSource(problem := Problem(env, Mean()))
        torch.manual_seed(0)
        batch = source.collect(actor, LOGGED_STEPS * 64 // source.play(actor, 64).env_steps)
        log = Log(batch, env.observation_space, env.action_space, problem.horizon)
        LOGS.mkdir(exist_ok=True)
        path.write_bytes(log_bytes(log, [REWARDS]))
    return make()


def without_env(env: Callable[[], object]) -> None:
    env()


def from_logs(
    name: str, make: Callable[[], object], tail: float, **figures: Callable
) -> Iterator[Row]:
    """The runs get no env. The judges know it."""
    for kind, share in RANDOM_SHARES.items():
        env = partial(with_log, make, path := LOGS / f"{name} {kind}.npz", share)
        truth_ = Row(name, env, CVaR(tail), gap_closed, {"share": share})
        for figure, judge in figures.items():
            judged = partial(lambda judge, known, _, agent: judge(known, agent), judge, truth_)
            row = f"{name} from a {kind} log, {figure}"
            yield Row(row, partial(without_env, env), CVaR(tail), judged, {"data": path}, seeds=[0])


def clone(row: Row, agent: riskrl.Agent) -> float:
    """The better of two exact clones: the logging policy's mean action, and its likeliest."""
    rule, share = RULES[row.env()], row.settings["share"]
    gains = {1 - share, float(share < 1)}
    return min(risk(row, RuleActor(lambda obs, t, g=gain: g * rule(obs, t))) for gain in gains)


def mdp_logs() -> Iterator[Row]:
    def error(row: Row, agent: riskrl.Agent) -> float:
        """Of the estimate, in percent of the true risk's size. Below 0, it is too good."""
        return 100 * (agent.result["risk"] - (true := exact_risk(row, agent))) / abs(true)

    def closed(row: Row, agent: riskrl.Agent) -> float:
        return gap_closed(row, agent, riskrl.solve(row.env(), row.risk).optimum)

    for seed in range(100, 110):
        env = partial(GymEnv, "RandomMDP-v0", {"seed": seed})
        yield from from_logs(f"random MDP {seed}", env, 0.2, closed=closed, error=error)


def control_logs() -> Iterator[Row]:
    figures = {
        "risk": risk,
        "estimate": lambda _, agent: agent.result["risk"],
        "logging": lambda _, agent: agent.result["logged"]["risk"],
        "clone": clone,
    }
    for env in RULES:
        yield from from_logs(env, partial(str, env), 0.1, **figures)


TAIL = CVaR(0.1)
BEST_COURIER = partial(constraint_benchmark.share_of, partial(truth.best_courier_mean, 0.1, 2.5))
SECTIONS = {
    "pendulum": [few("Pendulum-v1", Mean(), 5000, risk), few("Pendulum-v1", TAIL, 15_000, risk)],
    "fifth": [
        few("NoisyRoad200-v0", TAIL, 264_000, control_benchmark.gap_closed),
        few("SpeedLimit-v0", TAIL, 264_000, control_benchmark.gap_closed),
        few("point_mass", TAIL, 264_000, risk),
        few("SafeCourier-v0", Mean(), 396_000, BEST_COURIER, constraint=(TAIL, 2.5, "cost")),
    ],
    "mdp_logs": list(mdp_logs()),
    "control_logs": list(control_logs()),
}

if __name__ == "__main__":
    main(__doc__, SECTIONS)
