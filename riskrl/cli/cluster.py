"""A sweep's jobs through one of Hydra's launchers, such as submitit's or Ray's."""

import signal
import sys
import warnings
from functools import partial
from pathlib import Path

import filelock
from omegaconf import DictConfig

from riskrl.cli.config import quoted, run_hydra
from riskrl.sweeps.cells import Cell
from riskrl.sweeps.job import work
from riskrl.training import store
from riskrl.training.interrupts import Stopped, explain


def launch(folder: Path, jobs: list[list[Cell]], arguments: list[str]) -> None:
    """`arguments` choose and set up the launcher."""
    folder = folder.absolute()
    sweep = [f"+job=range({len(jobs)})", f"hydra.sweep.dir={quoted(str(folder / '.launcher'))}"]
    try:
        run_hydra(partial(_job, folder, jobs, sys.path), [*arguments, *sweep, "--multirun"])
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
