"""`evaluate`."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from riskrl.checks import number, whole
from riskrl.collectors.logs import logged
from riskrl.collectors.source import EnvSource
from riskrl.config import nodes
from riskrl.data.spaces import space_to_data
from riskrl.envs.base import Env
from riskrl.envs.builtin.hedging import Hedging
from riskrl.envs.signals import MAIN
from riskrl.evaluation import evaluate as evaluation
from riskrl.evaluation.baselines import baselines_of
from riskrl.evaluation.bounds.diagnostics import shows_dependence
from riskrl.evaluation.bounds.scores import Score
from riskrl.evaluation.result import Result
from riskrl.finance.backtest import backtest
from riskrl.policies.agent import Agent
from riskrl.policies.policy import Body
from riskrl.precision import float32
from riskrl.problem import Problem, require_signal
from riskrl.report.finance import draw_backtest, draw_hedge
from riskrl.risk.base import Risk, told_apart
from riskrl.risk.distortion import CVaR, VaR
from riskrl.risk.moments import Mean, MeanSemideviation
from riskrl.seeding import Stream, seeded
from riskrl.training import inputs, store
from riskrl.training.build import MOST_EPISODES, make_constraints, make_env, make_risk
from riskrl.training.constraints import gathered
from riskrl.training.devices import pick_device

_OWN = "policy"


@float32()
def evaluate(
    folder: str | os.PathLike,
    *,
    risk: Any = None,
    signal: str | None = None,
    measures: Any = (),
    env: Any = None,
    against: str | os.PathLike | Sequence[str | os.PathLike] = (),
    eval_episodes: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    device: str = "auto",
    log: str | os.PathLike | None = None,
    body: Body | None = None,
) -> dict[str, Any]:
    """Score a run's policy on fresh episodes, beside baselines and the runs `against`.

    `risk` replaces the run's measure, `signal` its signal, and `measures` the usual others. `env`
    is another env, or settings to change, such as {"win": 0.7}. A portfolio on prices plays its
    held-out period. `log` names an .npz file for further episodes of the policy, step by step.
    """
    run, seed = store.Run.open(folder), whole("seed", seed, 0)
    config, level = run.read_config(), number("level", level, "[0.5, 1)")
    if config["env"] is None and (env is None or (isinstance(env, dict) and "_target_" not in env)):
        if not (isinstance(env, dict) and "id" in env):
            raise ValueError(f"{folder} learnt from a log alone; add env=NAME or env.id=ID")
        env = {"_target_": "riskrl.GymEnv"} | env
    write_log = log and store.new_file(log)
    others = [against] if isinstance(against, str | os.PathLike) else against
    agents = {_OWN: Agent.from_data(run.agent(), body)}
    agents |= {f"run {path}": Agent.from_data(store.Run.open(path).agent()) for path in others}
    listed = measures if isinstance(measures, list | tuple) else [measures]
    risks = [make_risk("measures", measure) for measure in listed]
    objective = make_risk("risk", config["risk"] if risk is None else risk)

    with contextlib.closing(make_env(_changed(config["env"], env))) as world:
        limits = make_constraints(gathered(config)["constraint"], world)
        signal, where = str(signal or config["signal"]), pick_device(device)
        problem = Problem(world, objective, config["discount"], where, limits, signal=signal)
        for name, agent in agents.items():
            _require_fit(name, agent, problem, bounds=name != _OWN or config["env"] is not None)
        for path in (folder, *others):
            _require_same_meaning(path, world.source)
        if write_log:
            with seeded(seed, Stream.LOGGING):
                write_log(logged(problem, agents[_OWN], eval_episodes))
        if world.source.independent:
            _require_unseen([folder, *others], vars(world.source)["train_until"])
            held_out = replace(problem, env=world.source, device=torch.device("cpu"))
            costs, paths = backtest(held_out, agents, seed)
            dependent = shows_dependence((own := costs.pop(_OWN)).numpy())
            shape = len(problem.signals), -1  # a portfolio has one signal
            result = evaluation.score_costs(problem, own.expand(shape), level, dependent)
            for name, theirs in costs.items():
                row = evaluation.compare(problem, own, name, theirs.expand(shape), level, dependent)
                result.add(row, theirs)
            pictures, extra = draw_backtest(paths), _path_figures(paths)
        else:
            length = (run.read_json(store.RESULT) or {}).get("episodes")
            count = length or evaluation.default_episodes(problem, problem.horizon)
            count = whole(
                "eval_episodes", count if eval_episodes is None else eval_episodes, 2, MOST_EPISODES
            )
            for agent in agents.values():
                agent.policy.to(problem.device)
            rivals = {name: x for name, x in agents.items() if name != _OWN} | baselines_of(world)
            with seeded(seed, Stream.APPRAISAL):
                result, source = evaluation.evaluate(
                    agents[_OWN], EnvSource(problem), count, rivals, level
                )
            problem = replace(
                source.problem, bounded=source.problem.bounded and not result.first_steps
            )
            if world.independent:
                result.notes.append("A wrapper hides the held-out dates: these are of training.")
            pictures, extra = {}, {}
        table = _measure_table(problem, result, risks, level)
        report: dict[str, Any] = result.to_json() | {"level": level, "measures": table} | extra
        if isinstance(option := world.source, Hedging):
            pictures = _hedge_picture(problem, option, agents[_OWN], seed)
            report["indifference_price"] = report["risk"] if objective.cash_additive else None

    if config["objective"] == "nested":
        report["notes"].append(
            "These are risks of the total cost. result.json has the nested value."
        )
    if env is None and (changed := inputs.changed(config.get("files"))):
        report["notes"].append(f"{changed[0]} has changed since the run was trained on it.")
    report["plots"] = []
    for name, picture in pictures.items():
        with contextlib.suppress(OSError):  # a read-only run can still be scored
            run.write(file := f"{store.PLOTS}/{name}{'-changed' * (env is not None)}.png", picture)
            report["plots"].append(str(run.folder / file))
    return report


def _measure_table(
    problem: Problem, result: Result, risks: list[Risk], level: float
) -> list[Score]:
    """The objective first. Two measures share a row only if they are known to be the same."""
    usual = [Mean(), CVaR(0.05), VaR(0.05), MeanSemideviation()]
    measures: dict[object, Risk] = {}
    limited = [x.risk for x in problem.constraints if x.signal == problem.signal]
    for risk in (problem.risk, Mean(), *limited, *(risks or usual)):
        node = str(nodes.describe(risk))
        measures[id(risk) if "_unnamed_" in node else node] = risk
    names = told_apart(list(map(str, measures.values())))
    return [
        {**evaluation.score(problem, risk, result.costs, level, result.dependent), "measure": name}
        for risk, name in zip(measures.values(), names, strict=True)
    ]


def _changed(stored: dict[str, Any], env: Any) -> Any:
    if env is None or not isinstance(env, dict) or "_target_" in env:
        return stored if env is None else env
    if stored.get("fingerprint") and "assets" not in stored | env and "prices" in env:
        # Format 2 did not store the assets' names. Without its prices, only the same ones will do.
        try:
            stored = stored | make_env(stored).settled()
        except (ValueError, OSError):
            return stored | env
    changed = stored | env
    if "kwargs" in env and isinstance(env["kwargs"], dict):
        changed["kwargs"] = stored.get("kwargs", {}) | env["kwargs"]
    for node, given in ((changed, env), (changed.get("kwargs", {}), env.get("kwargs") or {})):
        if "fingerprint" in node and given.keys() & {"prices", "train_until"}:
            node["fingerprint"] = None
    return changed


def _require_fit(name: str, agent: Agent, problem: Problem, bounds: bool) -> None:
    """The bounds of what is observed may differ. A log does not show the `bounds` of actions."""
    env, policy = problem.env, agent.policy
    for signal in {*agent.signals} - {MAIN}:
        require_signal(env, signal)
    for known, met, ends in (
        (policy.observation_space, env.observation_space, False),
        (policy.action_space, env.action_space, bounds),
    ):
        if _layout(space_to_data(known), ends) != _layout(space_to_data(met), ends):
            raise ValueError(
                f"the {name} knows {known}, but {env} has {met}; train a new run for it"
            )


def _layout(data: dict[str, Any], bounds: bool) -> Any:
    if "children" in data:
        return [(key, _layout(child, bounds)) for key, child in data["children"]]
    if data["kind"] == "box":
        ends = np.array([data["low"], data["high"]], np.float32)
        return ends.tolist() if bounds else ends.size
    return {key: item for key, item in data.items() if key != "dtype"}


def _env_settings(folder: Any) -> dict[str, Any]:
    node = store.Run.open(folder).read_config()["env"] or {}
    return node.get("kwargs") or node


def _require_same_meaning(folder: Any, env: Env) -> None:
    """Equal spaces may still stand for other assets, or for another option."""
    stored = _env_settings(folder)
    for key in env.meaning:
        if stored.get(key) not in (None, now := nodes.describe(getattr(env, key))):
            raise ValueError(
                f"{folder} was trained with env.{key}={stored[key]}, and this env has {now}; "
                "compare it on its own env, or train a new run"
            )


def _require_unseen(folders: list[Any], until: str) -> None:
    for folder in folders:
        seen = _env_settings(folder).get("train_until") or until
        if seen > until:
            raise ValueError(
                f"{folder} trained on prices up to {seen}, so those after {until} are not held "
                f"out; add env.train_until={seen}"
            )


def _path_figures(found: dict[str, Any]) -> dict[str, Any]:
    rows = {
        name: {
            "wealth": path["wealth"][-1],
            "turnover": path["turnover"],
            "drawdown": path["drawdown"],
        }
        for name, path in found["paths"].items()
    }
    return {"held_out": [found["dates"][0], found["dates"][-1]], "paths": rows}


def _hedge_picture(problem: Problem, option: Hedging, agent: Agent, seed: int) -> dict[str, bytes]:
    with seeded(seed, Stream.APPRAISAL):
        batch = EnvSource(problem).collect(agent, 1000)
    columns = (batch.episode, batch.time, option.delta(batch.obs)[:, 0], batch.action[:, 0])
    return draw_hedge(*(column.cpu().numpy() for column in columns))
