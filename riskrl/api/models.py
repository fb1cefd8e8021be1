"""`fit_model`."""

import contextlib
import os
from pathlib import Path
from typing import Any

from riskrl.api.runs import prepared
from riskrl.data.log import REWARDS, read_log
from riskrl.envs.fitted import FittedModel
from riskrl.training import store
from riskrl.training.build import make_env
from riskrl.training.trainer import Trainer


def fit_model(source: str | os.PathLike, *, env: Any = None, column: str = REWARDS) -> FittedModel:
    """A finite env with the chances seen in a log's .npz file, or in a tabular learner's run.

    For a log, `env` gives the spaces, and `column` names another array to take as the cost.
    """
    if Path(source).expanduser().is_dir():
        run = store.Run.open(source)
        with prepared(run.read_config(), None) as (learner, config):
            return Trainer(learner, run, config).learner.fitted_model()
    with contextlib.ExitStack() as stack:
        spaces = env and stack.enter_context(contextlib.closing(make_env(env)))
        return FittedModel.of_log(read_log(source, [column], spaces))
