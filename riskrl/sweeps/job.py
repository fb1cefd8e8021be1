"""The work for one run of a sweep, wherever it is done."""

import contextlib
from dataclasses import replace
from pathlib import Path

import torch

from riskrl.api.runs import prepared, resume, train
from riskrl.envs.table import Unsolvable
from riskrl.evaluation.final import score_run
from riskrl.policies.agent import Agent
from riskrl.problem import Problem
from riskrl.risk.distortion import CVaR
from riskrl.seeding import Stream, seeded
from riskrl.solvers.exact import optimal_mean
from riskrl.sweeps.cells import Cell
from riskrl.training import store
from riskrl.training.interrupts import explain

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
        with prepared(config, None) as (learner, _):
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
            result, scores = score_run(problem, agent.with_tail(cell.tail), result["episodes"])
        extras = {"result": result, "costs": scores.sketch}
    if result["optimum"] is not None:
        with contextlib.suppress(Unsolvable):
            extras["optimal_mean"] = optimal_mean(
                problem, result["optimum"], result["optimum_error"]
            )
    return extras
