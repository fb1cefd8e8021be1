"""Where a run's progress shows: TensorBoard and the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from riskrl.config.nodes import flatten

_MOST_SHOWN = 50_000  # costs in a histogram


class Logger:
    def __init__(self, board: SummaryWriter, bar: Progress, done: int, steps: int) -> None:
        self._board, self._bar = board, bar
        self._task = bar.add_task("", total=steps, completed=done)

    def log(self, env_steps: int, scalars: dict[str, float], costs: Tensor, name: str) -> None:
        for tag, value in scalars.items():
            self._board.add_scalar(tag, value, env_steps)
        shown = costs[:_MOST_SHOWN].cpu().numpy()
        self._board.add_histogram(f"{name}/cost", shown, env_steps, bins="sturges")
        risk, mean = scalars[f"{name}/risk"], scalars[f"{name}/mean"]
        text = f"risk {risk:.4g}, mean {mean:.4g}"
        self._bar.update(self._task, completed=env_steps, description=text)

    def flush(self) -> None:
        self._board.flush()


def progress_bar(quiet: bool) -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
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
    with SummaryWriter(str(folder), purge_step=done + 1) as board, progress_bar(quiet) as bar:
        # Without the experiment summary, TensorBoard shows the union of all runs' columns.
        for summary in hparams(flatten(config), {})[1:]:
            board._get_file_writer().add_summary(summary)
        yield Logger(board, bar, done, config["steps"])
