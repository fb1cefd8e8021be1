"""Where a run's progress shows: TensorBoard and the terminal."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from riskrl.config.nodes import flatten

_MOST_SHOWN, _BINS = 50_000, 20  # of a histogram
_HPARAMS, _LOG = ".hparams", "TensorBoard's log"


@contextmanager
def dispensable(what: str) -> Iterator[None]:
    """No plot or log may cost a run."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"{what} failed, and the run goes on: {error}", stacklevel=1)


@contextmanager
def _quiet_writers() -> Iterator[None]:
    """TensorBoard's thread prints the stack of a failed write, and then raises it here too."""
    usual = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if not type(failure.thread).__module__.startswith("tensorboard"):
            usual(failure)

    threading.excepthook = hook
    try:
        yield
    finally:
        threading.excepthook = usual


class Logger:
    def __init__(self, board: SummaryWriter, bar: Progress, done: int, steps: int) -> None:
        self._board, self._bar = board, bar
        self._task = bar.add_task("", total=steps, completed=done)

    def log(self, env_steps: int, scalars: dict[str, float], costs: Tensor, name: str) -> None:
        shown = costs[:_MOST_SHOWN].cpu().numpy()
        reach = 1e-6 * np.abs(shown).max() or 1.0  # so that equal costs have bins too
        edges = np.linspace(shown.min() - reach, shown.max() + reach, _BINS + 1)
        with dispensable(_LOG):
            for tag, value in scalars.items():
                self._board.add_scalar(tag, value, env_steps)
            self._board.add_histogram(f"{name}/cost", shown, env_steps, bins=edges)
        scores = {key: scalars.get(f"{name}/{key}") for key in ("risk", "mean")}
        text = ", ".join(f"{key} {x:.4g}" for key, x in scores.items() if x is not None)
        self._bar.update(self._task, completed=env_steps, description=text)

    def flush(self) -> None:
        with dispensable(_LOG):
            self._board.flush()


def progress_bar(quiet: bool) -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(
        *columns,
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=quiet or not console.is_terminal,
    )


@contextmanager
def logging_to(folder: Path, config: dict[str, Any], done: int, quiet: bool) -> Iterator[Logger]:
    """Events from after step `done`, left by a killed run, are discarded."""
    # TensorBoard keeps a run's first hparams, so they have a file of their own to be replaced.
    for old in folder.glob(f"events.*{_HPARAMS}"):
        old.unlink()
    with _quiet_writers(), progress_bar(quiet) as bar:
        with dispensable(_LOG), SummaryWriter(folder, filename_suffix=_HPARAMS) as own:
            # Without the experiment summary, TensorBoard shows the union of all runs' columns.
            for summary in hparams(flatten(config), {})[1:]:
                own._get_file_writer().add_summary(summary)
        board = SummaryWriter(str(folder), purge_step=done + 1)
        try:
            yield Logger(board, bar, done, config["steps"])
        finally:
            with dispensable(_LOG):
                board.close()
