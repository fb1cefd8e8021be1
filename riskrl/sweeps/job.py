"""The work for one run of a sweep, wherever it is done."""

import contextlib
from dataclasses import replace
from pathlib import Path

import torch

from riskrl import store
from riskrl.agent import Agent
from riskrl.api import assembled, resume, train
from riskrl.envs.table import Unsolvable
from riskrl.interrupts import explain
from riskrl.problem import Problem
from riskrl.risk.distortion import CVaR
from riskrl.scoring.static import score
from riskrl.seeding import Stream, seeded
from riskrl.solvers.exact import optimal_mean
from riskrl.sweeps.cells import Cell

ERROR = "error.txt"


def extras_name(cell: Cell) -> str:
    """The file, in its run's folder, that completes a cell."""
    return "cell.json" if cell.tail is None else f"cell-tail-{cell.tail}.json"


def finished(folder: Path, cell: Cell) -> bool:
    return all((folder / cell.name / name).exists() for name in (store.RESULT, extras_name(cell)))


def work(folder: Path, cells: list[Cell]) -> None:
    """Train or resume the run that `cells` share. A fault goes to the run's error.txt."""
    run, config = store.Run(folder / cells[0].name), cells[0].config
    try:
        (run.folder / ERROR).unlink(missing_ok=True)
        if (run.folder / store.CONFIG).exists():
            agent = resume(run.folder, quiet=True, **{k: config[k] for k in ("device", "threads")})
        else:
            agent = train(**{**config, "out": run.folder}, quiet=True)
        with assembled(config, None) as (learner, _):
            for cell in cells:
                run.write_json(extras_name(cell), _extras(learner.problem, agent, cell))
    except Exception as error:
        run.folder.mkdir(exist_ok=True)
        run.write(ERROR, explain(error).encode())


def _extras(problem: Problem, agent: Agent, cell: Cell) -> dict:
    extras: dict = {}
    result = agent.result or {}
    if cell.tail is not None:
        problem = replace(problem, risk=CVaR(cell.tail), device=torch.device("cpu"))
        with seeded(cell.config["seed"], Stream.EVALUATION):
            result, _, sketch = score(problem, agent.with_tail(cell.tail), result["episodes"], 0)
        extras = {"result": result, "costs": sketch}
    if result["optimum"] is not None:
        with contextlib.suppress(Unsolvable):
            extras["optimal_mean"] = optimal_mean(
                problem, result["optimum"], result["optimum_error"]
            )
    return extras
