"""`riskrl sweep`."""

import shlex
import sys
from pathlib import Path

from riskrl.checks import whole
from riskrl.cli.cluster import launch
from riskrl.cli.config import composed, plain_overrides
from riskrl.cli.grid import expand
from riskrl.report.evaluation import columns
from riskrl.report.frontier import cross_table, frontier_table
from riskrl.report.page import sweep_findings
from riskrl.sweeps import local
from riskrl.sweeps.cells import Cell, label, place, sharing_runs, validated
from riskrl.sweeps.job import ERROR, finished
from riskrl.sweeps.reporting import PAGE, write_sweep
from riskrl.training import store
from riskrl.training.loggers import progress_bar


def sweep(arguments: list[str]) -> None:
    own = [x for x in arguments if x.startswith(("workers=", "one_run="))]
    cluster = [
        x for x in arguments if x.lstrip("+").startswith(("hydra/launcher", "hydra.launcher"))
    ]
    options = plain_overrides(own)
    cells, faults = expand([x for x in arguments if x not in (*own, *cluster, "-m", "--multirun")])
    if not cells and not faults:
        return
    cells = validated(cells, faults)
    cells = sharing_runs(cells) if options.get("one_run") else cells
    usual = max(1, local.cores() // max(cell.config["threads"] for cell in cells))
    workers = whole("workers", options.get("workers", usual), 1, 1024)
    if cluster:
        composed(cluster)  # refuses an unknown launcher before any folder is made

    folder = Path(cells[0].config["out"] or store.new_folder("sweeps", "sweep")).expanduser()
    if (folder / store.CONFIG).exists():
        raise ValueError(f"{folder} holds a single run; choose another out for the sweep")
    folder.mkdir(parents=True, exist_ok=True)
    with store.Run(folder).owned():
        if cells[0].config["out"] is None:
            arguments = [*arguments, f"out={folder}"]
            print(f"To continue this sweep if it stops, add out={folder}", file=sys.stderr)
        cells = place(folder, cells, shlex.join(["riskrl", "sweep", *arguments]))
        jobs: dict[str, list[Cell]] = {}
        for cell in cells:
            if not finished(folder, cell):
                jobs.setdefault(cell.name, []).append(cell)
        skipped = len(cells) - sum(map(len, jobs.values()))
        print(f"{len(cells)} cells, of which {skipped} are already finished.", file=sys.stderr)
        if cluster and jobs:
            launch(folder, list(jobs.values()), cluster)
        else:
            _run_here(folder, list(jobs.values()), workers)
        found = write_sweep(folder)

    lines = columns(frontier_table(found))
    if len(found["measures"]) > 1:
        lines += ["", *columns(cross_table(found))]
    files = f"Files are in {folder}: {PAGE}, frontier.csv, frontier.png and the runs."
    print("\n".join([*lines, "", *sweep_findings(found), files]))
    if failed := [label(cell.keys) for cell in cells if not finished(folder, cell)]:
        raise ValueError(
            f"{len(failed)} of {len(cells)} cells failed; the same command tries them again"
        )


def _run_here(folder: Path, jobs: list[list[Cell]], workers: int) -> None:
    with progress_bar(quiet=False) as bar:
        task = bar.add_task(f"{len(jobs)} runs, {workers} at a time", total=len(jobs))

        def ended(cells: list[Cell], status: int) -> None:
            bar.advance(task)
            if status:
                (run := store.Run(folder / cells[0].name)).folder.mkdir(exist_ok=True)
                run.write(ERROR, f"its process died with status {status}".encode())

        local.run_jobs(folder, jobs, workers, ended)
