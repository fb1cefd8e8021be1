"""A sweep's jobs through one of Hydra's launchers, such as submitit's or Ray's."""

import signal
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import filelock
from omegaconf import DictConfig

from riskrl.cli.config import for_hydra, quoted, run_hydra
from riskrl.sweeps.cells import Cell
from riskrl.sweeps.job import work
from riskrl.training import store
from riskrl.training.interrupts import Stopped, explain

_MOST_JOBS = 1000  # at a time; Slurm's arrays hold 1,001 by default


def multirun(task: Callable[[DictConfig], Any], folder: Path, arguments: list[str]) -> None:
    """Only `arguments` say what is swept."""
    logs = quoted(str(folder.absolute() / ".launcher"))
    own = [x for x in arguments if not x.lstrip("+").startswith("hydra.sweeper.params")]
    run_hydra(task, [f"hydra.sweep.dir={logs}", "++hydra.sweeper.params=null", *own, "--multirun"])


def launch(folder: Path, jobs: list[list[Cell]], arguments: list[str]) -> None:
    """`arguments` choose and set up the launcher."""
    task = partial(_job, folder.absolute(), jobs, sys.path)
    try:
        for first in range(0, len(jobs), _MOST_JOBS):
            numbers = f"+job=range({first},{min(first + _MOST_JOBS, len(jobs))})"
            multirun(task, folder, [numbers, *for_hydra(arguments)])
    except Exception as error:  # a launcher gives up at the first job that dies
        warnings.warn(f"the launcher stopped: {explain(error).splitlines()[0]}", stacklevel=1)
        for cells in jobs:
            if (lock := folder / cells[0].name / store.LOCK).exists():
                with filelock.FileLock(lock):  # wait for those that are still running
                    pass


def _job(folder: Path, jobs: list[list[Cell]], path: list[str], config: DictConfig) -> None:
    sys.path += path
    # A scheduler warns with SIGTERM. The run saves, and goes on until it is requeued or killed.
    while True:
        try:
            return work(folder, jobs[config.job])
        except Stopped as stop:
            if stop.number != signal.SIGTERM:
                raise
