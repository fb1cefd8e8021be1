"""An env that is known only from a log."""

import os
from pathlib import Path
from typing import NoReturn

from riskrl.data.log import Log
from riskrl.envs.base import Env
from riskrl.envs.signals import MAIN


class LoggedEnv(Env):
    """Its spaces, signals and length. It cannot be played."""

    branches = False

    def __init__(self, path: str | os.PathLike, log: Log) -> None:
        self.name, self.cost_signals = Path(path).name, (MAIN, *log.others)
        self.observation_space, self.action_space = log.observation_space, log.action_space
        self.horizon = log.horizon or int(log.batch.time.max()) + 1

    def reset(self, *_: object, **__: object) -> NoReturn:
        raise ValueError(f"{self} is a log, and cannot be played; give an env as well")

    step = reset

    def __str__(self) -> str:
        return self.name
