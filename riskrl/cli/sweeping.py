"""`riskrl sweep`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from riskrl.checks import whole
from riskrl.cli.cluster import launch
from riskrl.cli.config import OVERRIDE, composed, is_sweep, plain_overrides
from riskrl.cli.grid import expand, hydra_arguments
from riskrl.cli.tuning import best_line, search
from riskrl.report.evaluation import columns
from riskrl.report.frontier import cross_table, frontier_table
from riskrl.report.page import sweep_findings
from riskrl.sweeps import local
from riskrl.sweeps.cells import Cell, label, place, sharing_runs, validated
from riskrl.sweeps.job import ERROR, finished
from riskrl.sweeps.reporting import PAGE, write_sweep
from riskrl.training import store
from riskrl.training.loggers import progress_bar

_MULTIRUN = "-m", "--multirun"


def sweep(arguments: list[str]) -> None:
    own = [x for x in arguments if x.startswith(("workers=", "one_run="))]
    options, keys = plain_overrides(own), [x for x in arguments if x not in (*own, *_MULTIRUN)]
    if (set_up := composed(hydra_arguments(keys))) is None:  # a flag has printed the answer
        return
    if set_up.sweeper != "basic":
        if options:
            raise ValueError(f"{own[0]} is for a grid; hydra.sweeper.n_jobs sets a search's batch")
        _search(arguments, keys, set_up.params)
        return
    cells = validated(*expand(keys))
    cells = sharing_runs(cells) if options.get("one_run") else cells
    usual = max(1, local.cores() // max(cell.config["threads"] for cell in cells))
    workers = whole("workers", options.get("workers", usual), 1, 1024)

    with _claimed(cells[0].config["out"], arguments) as (folder, command):
        cells = place(folder, cells, command)
        jobs: dict[str, list[Cell]] = {}
        for cell in cells:
            if not finished(folder, cell):
                jobs.setdefault(cell.name, []).append(cell)
        skipped = len(cells) - sum(map(len, jobs.values()))
        print(f"{len(cells)} cells, of which {skipped} are already finished.", file=sys.stderr)
        if set_up.launcher != "basic":
            launch(folder, list(jobs.values()), hydra_arguments(keys))
        else:
            _run_here(folder, list(jobs.values()), workers)
        _present(folder)
    if failed := [label(cell.keys) for cell in cells if not finished(folder, cell)]:
        raise ValueError(
            f"{len(failed)} of {len(cells)} cells failed; the same command tries them again"
        )


def _search(arguments: list[str], keys: list[str], params: dict[str, Any]) -> None:
    matches = [OVERRIDE.fullmatch(key) for key in keys]
    given = {m[2]: m[3] for m in matches if m and not m[2].startswith("hydra")}
    wanted = {key.lstrip("+"): str(text) for key, text in params.items()} | given
    ranges = {key: text for key, text in wanted.items() if is_sweep(key, text)}
    if not ranges:
        raise ValueError('a search needs a range, such as "learner.rate=interval(0.001,0.01)"')
    fixed = [key for key, m in zip(keys, matches, strict=True) if not m or m[2] not in ranges]
    fixed += [f"{key}={wanted[key]}" for key in wanted.keys() - ranges.keys() - given.keys()]
    found = composed(fixed)
    with _claimed(found and found.config.out, arguments) as (folder, command):
        place(folder, search(folder, fixed, ranges), command)
        print(best_line(_present(folder)["rows"]))


@contextmanager
def _claimed(out: Any, arguments: list[str]) -> Iterator[tuple[Path, str]]:
    """The sweep's folder, and the command that continues it."""
    folder = Path(out or store.new_folder("sweeps", "sweep")).expanduser()
    if (folder / store.CONFIG).exists():
        raise ValueError(f"{folder} holds a single run; choose another out for the sweep")
    folder.mkdir(parents=True, exist_ok=True)
    with store.Run(folder).owned():
        if out is None:
            arguments = [*arguments, f"out={folder}"]
            print(f"To continue this sweep if it stops, add out={folder}", file=sys.stderr)
        yield folder, shlex.join(["riskrl", "sweep", *arguments])


def _present(folder: Path) -> dict[str, Any]:
    found = write_sweep(folder)
    lines = columns(frontier_table(found))
    if len(found["measures"]) > 1:
        lines += ["", *columns(cross_table(found))]
    files = f"Files are in {folder}: {PAGE}, frontier.csv, frontier.png and the runs."
    print("\n".join([*lines, "", *sweep_findings(found), files]))
    return found


def _run_here(folder: Path, jobs: list[list[Cell]], workers: int) -> None:
    with progress_bar(quiet=False) as bar:
        task = bar.add_task(f"{len(jobs)} runs, {workers} at a time", total=len(jobs))

        def ended(cells: list[Cell], status: int) -> None:
            bar.advance(task)
            if status:
                (run := store.Run(folder / cells[0].name)).folder.mkdir(exist_ok=True)
                run.write(ERROR, f"its process died with status {status}".encode())

        local.run_jobs(folder, jobs, workers, ended)
