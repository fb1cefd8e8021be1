"""`train`, `resume`, `check_env`, `load` and `export`."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch

from riskrl.config import nodes
from riskrl.learners.base import BaseLearner
from riskrl.policies.agent import Agent
from riskrl.policies.export import exported
from riskrl.policies.policy import Body
from riskrl.precision import float32
from riskrl.report.summary import summary
from riskrl.training import constraints, inputs, store
from riskrl.training.build import Settings, build
from riskrl.training.trainer import Trainer

_MAY_CHANGE = ("steps", "eval_episodes", "device", "threads")


def train(
    env: Any = None,
    risk: Any = None,
    *,
    body: Body | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Agent:
    """Train, score on fresh episodes, write the run's folder, and return the agent.

    `env` is a built-in's name, a Gymnasium id or env, or a `riskrl.Env`. `risk` is a measure or
    a function of (costs, weights). `settings` are the command line's keys, such as `steps`.
    With `data`, it learns from that log alone, and an `env` is optional.
    """
    with prepared({"env": env, "risk": risk, **settings}, body) as (learner, config):
        if learner.problem.env.account and not quiet:
            print(learner.problem.env.account, flush=True)
        label = f"{learner.problem.env}-{learner.problem.risk}".partition("(")[0][:60]
        with store.Run.create(config["out"], label.lower(), config) as run:
            Trainer(learner, run, config).fit(quiet)
    return _reported(run, learner.policy.body, quiet)


def resume(
    folder: str | os.PathLike, *, body: Body | None = None, quiet: bool = False, **changes: Any
) -> Agent:
    """Continue a stopped run, or extend a finished one to a larger total of `steps`.

    A part of the run that has no importable name, such as a lambda, is passed again by its key.
    """
    run, changes = store.Run.open(folder), constraints.numbered(changes)
    with run.owned():
        stored, result = run.read_config(), run.read_json(store.RESULT)
        if changed := inputs.changed(changes.get("files", stored.get("files"))):
            raise ValueError(
                f"{changed[0]} has changed since this run read it; restore it, train a new run, or "
                "go on regardless with files=null"
            )
        with prepared(stored | changes, body) as (learner, config):
            for key in changes.keys() - {*_MAY_CHANGE, "files"}:
                if not nodes.agree(stored.get(key), config.get(key)):
                    raise ValueError(
                        f"a resumed run cannot change {key} to {changes[key]}, only "
                        f"{', '.join(_MAY_CHANGE)}; train a new run instead"
                    )
            config = stored | {key: config.get(key) for key in changes}
            _go_on(learner, run, config, result, quiet)
    return _reported(run, learner.policy.body, quiet)


def _go_on(
    learner: BaseLearner, run: store.Run, config: dict[str, Any], result: Any, quiet: bool
) -> None:
    stored, steps = run.read_config(), config["steps"]
    trained = result is not None and result["env_steps"] >= steps >= stored["steps"]
    if trained and config["eval_episodes"] in (None, result["episodes"]) and run.has(store.AGENT):
        return
    trainer = Trainer(learner, run, config)
    if steps < min(done := trainer.progress.env_steps, stored["steps"]):
        raise ValueError(f"steps is the run's total, and {done:,} are done: ask for more")
    if config != stored:
        run.write_config(config)
    keep = trained and run.has(store.AGENT)
    trainer.fit(quiet, Agent.from_data(run.agent(), learner.policy.body) if keep else None)


def check_env(env: Any) -> None:
    """Raise the ValueError with which `train` would refuse this env, if it would."""
    with prepared({"env": env, "risk": "mean", "learner": "reinforce"}, None):
        pass


@float32()
def export(folder: str | os.PathLike, path: str | os.PathLike, *, body: Body | None = None) -> None:
    """Write a run's agent as a `torch.export` program. docs/python.md shows how to call it."""
    write = store.new_file(path)
    write(exported(load(folder, body=body)))


def load(
    folder: str | os.PathLike, *, tail: float | None = None, body: Body | None = None
) -> Agent:
    """The agent of a run, on the CPU.

    `tail` asks a CVaR run for another tail. `body` replaces one that has no importable name.
    """
    run = store.Run(folder) if store.Run(folder).has(store.AGENT) else store.Run.open(folder)
    agent = Agent.from_data(run.agent(), body)
    agent.folder, agent.result = run.folder, run.read_json(store.RESULT)
    return agent if tail is None else agent.with_tail(tail)


@contextlib.contextmanager
def prepared(
    keys: dict[str, Any], body: Body | None
) -> Iterator[tuple[BaseLearner, dict[str, Any]]]:
    nodes.check_keys("config", Settings, keys := constraints.gathered(keys))
    settings = Settings(**keys)
    if body is not None:
        given = settings.policy
        settings.policy = ({"head": given} if isinstance(given, str) else given) | {"body": body}
    threads = torch.get_num_threads()
    torch.set_num_threads(settings.threads)
    try:
        with float32(), torch.enable_grad():
            learner, config = build(settings)
            with contextlib.closing(learner.problem.env):
                yield learner, config
    finally:
        torch.set_num_threads(threads)


def _reported(run: store.Run, body: Body, quiet: bool) -> Agent:
    agent = load(run.folder, body=body)
    if agent.result and not quiet:
        print(summary(agent.result, run.folder))
    return agent
