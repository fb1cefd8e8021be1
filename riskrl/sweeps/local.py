"""Jobs on this machine's cores, each in a process of its own, so that none can hurt another."""

import contextlib
import math
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing import connection, forkserver
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskrl.training.interrupts import Stopped, held_signals

if TYPE_CHECKING:
    from riskrl.sweeps.cells import Cell

_LONGEST_TEMP = 60  # characters; a socket's whole path may have about 100


def cores() -> int:
    """Those that this process may use, within any container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count or 1, math.ceil(quota / period))
    return count or 1


def _start_method() -> str:
    """A fork server starts jobs at once, but needs a socket in the temporary folder."""
    possible = "forkserver" in multiprocessing.get_all_start_methods()
    return "forkserver" if possible and len(tempfile.gettempdir()) <= _LONGEST_TEMP else "spawn"


def warm_up() -> None:
    """Start the process that jobs are forked from, so that it imports torch while this one does."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    if _start_method() == "forkserver":
        multiprocessing.set_forkserver_preload(["riskrl.sweeps.job"])
        forkserver.ensure_running()


def run_jobs(
    folder: Path, jobs: list[list["Cell"]], workers: int, ended: Callable[[list["Cell"], int], None]
) -> None:
    """Tells `ended` of each job, with its exit status."""
    context: Any = multiprocessing.get_context(_start_method())
    waiting = jobs[::-1]
    running: dict[Any, tuple[Any, list[Cell]]] = {}
    told = False
    with held_signals() as signals:
        while running or (waiting and not signals):
            while waiting and not signals and len(running) < workers:
                process = context.Process(target=_work, args=(folder, waiting[-1]))
                process.start()
                running[process.sentinel] = process, waiting.pop()
            if signals and not told:
                told = True
                for process, _ in running.values():
                    process.terminate()
            for sentinel in connection.wait(running, 0.2):
                process, cells = running.pop(sentinel)
                process.join()
                if not signals:
                    ended(cells, process.exitcode)
    if signals:
        raise Stopped("stopped and saved; the same command continues the sweep", signals[0])


def _work(folder: Path, cells: list["Cell"]) -> None:
    from riskrl.sweeps.job import work

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    if hasattr(os, "setpgrp"):
        os.setpgrp()  # Ctrl-C reaches only the parent, which passes it on once
    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        work(folder, cells)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGTERM)
