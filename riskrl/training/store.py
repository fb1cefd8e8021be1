"""A run's folder: who owns it, and files that are whole or absent."""

import contextlib
import io
import json
import math
import os
import pickle
import re
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import torch
import yaml

from riskrl.config import nodes
from riskrl.data.replay import BLOCK_NAMES, BLOCKS
from riskrl.envs.signals import MAIN

FORMAT = 3
CONFIG, RESULT, CURVES, AGENT = "config.yaml", "result.json", "curves.json", "agent.pt"
CHECKPOINTS, PLOTS, LOCK = "checkpoints", "plots", ".lock"
_REPLAY = f"{CHECKPOINTS}/replay"  # blocks of stored steps, which checkpoints share
_NEEDED = {"env", "risk", "learner", "policy", "discount", "steps", "threads"}
_DAMAGE = (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, ValueError, OSError)
# Earlier versions stored a NumPy scalar as it was given. These rebuild one, and run nothing.
_SCALARS: list[Any] = [np.float64(0).__reduce__()[0], np.dtype]
_SCALARS += [type(np.dtype(kind)) for kind in "fdil"]


def as_json(data: Any, indent: int | None = None) -> str:
    """JSON has no infinity, so the missing end of an interval is null."""
    return json.dumps(_plain(data, open_ends=True), indent=indent)


def _plain(data: Any, open_ends: bool = False, key: Any = "") -> Any:
    if isinstance(data, dict):
        return {key: _plain(item, open_ends, key) for key, item in data.items()}
    if isinstance(data, list | tuple) and not hasattr(data, "_fields"):
        return type(data)(_plain(item, open_ends, key) for item in data)
    data = data.item() if isinstance(data, np.generic) else data
    endless = open_ends and isinstance(data, float) and math.isinf(data)
    return None if endless and str(key).endswith("interval") else data


def _with_open_ends(data: dict[str, Any]) -> dict[str, Any]:
    for key, ends in data.items():
        if key.endswith("interval") and isinstance(ends, list) and None in ends:
            data[key] = [
                s * math.inf if x is None else x for s, x in zip((-1, 1), ends, strict=True)
            ]
    return data


def with_signals(data: dict[str, Any]) -> dict[str, Any]:
    """A config or a result. Formats 1 and 2 knew only the main signal, and did not name it."""
    limit = data.get("constraint")
    named = {"constraint": {"signal": MAIN} | limit} if isinstance(limit, dict) else {}
    return data | {"signal": data.get("signal", MAIN)} | named


def new_folder(parent: str, label: str) -> str:
    Path(parent).mkdir(exist_ok=True)
    prefix = re.sub(r"[^\w.]+", "-", f"{label}-{time.strftime('%Y%m%d-%H%M%S')}-")
    folder = Path(parent, Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).name)
    folder.chmod(folder.parent.stat().st_mode)
    return str(folder)


def write_whole(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
    # The new name must reach the disk too, where the system can sync a folder.
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
        os.fsync(folder)


def new_file(path: str | os.PathLike) -> Callable[[bytes], None]:
    """Refuses a name that is taken, before any work. Returns what writes the file."""
    if (file := Path(path).expanduser()).exists():
        raise ValueError(f"{file} exists and is never overwritten; choose another name")

    def write(content: bytes) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, content)

    return write


def check_format(path: str | os.PathLike, data: dict[str, Any]) -> None:
    if data["format"] > FORMAT:
        raise ValueError(f"{path} was written by a newer riskrl; upgrade to open it")


def _read(path: Path) -> dict[str, Any]:
    content = io.BytesIO(path.read_bytes())
    if zipfile.ZipFile(content).testzip():  # torch.load skips the checksums
        raise zipfile.BadZipFile
    content.seek(0)
    with torch.serialization.safe_globals(_SCALARS):
        return torch.load(content, map_location="cpu", weights_only=True)


def _rings(checkpoint: dict[str, Any]) -> list[dict[str, Any]]:
    """The states of its replay buffers."""
    return [x for x in checkpoint["learner"].values() if isinstance(x, dict) and BLOCK_NAMES in x]


class Run:
    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self._blocks: set[str] = set()  # of the checkpoint that was last read or written

    @classmethod
    @contextlib.contextmanager
    def create(cls, out: str | None, label: str, config: dict[str, Any]) -> Iterator["Run"]:
        """Claim `out`, or else a new folder under runs/, and store the config there."""
        out = new_folder("runs", label) if out is None else out
        run = cls(out)
        run.folder.mkdir(parents=True, exist_ok=True)
        with run.owned():
            for name in (CONFIG, RESULT, CURVES, AGENT, CHECKPOINTS, PLOTS):
                if run.has(name):
                    raise ValueError(
                        f"{out} already holds a run ({name} exists) and is never overwritten: "
                        f"choose another out, or continue it with `riskrl resume {out}`"
                    )
            run.write_config(config | {"out": out})
            yield run

    @classmethod
    def open(cls, folder: str | os.PathLike) -> "Run":
        run = cls(folder)
        if not (run.folder / CONFIG).is_file():
            raise ValueError(f"{folder} holds no run (no {CONFIG}); start one with `riskrl train`")
        return run

    @contextlib.contextmanager
    def owned(self) -> Iterator[None]:
        """The system frees this lock when its process dies, so it never goes stale."""
        lock = filelock.FileLock(self.folder / LOCK, timeout=0, fallback_to_soft=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ValueError(f"another process is using {self.folder}; stop it first") from None
        try:
            yield
        finally:
            lock.release()

    def write(self, name: str, content: bytes) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)

    def write_config(self, config: dict[str, Any]) -> None:
        self.write(CONFIG, yaml.dump(config, None, yaml.CSafeDumper, sort_keys=False).encode())

    def read_config(self) -> dict[str, Any]:
        config = None
        with contextlib.suppress(yaml.YAMLError):
            config = yaml.load((self.folder / CONFIG).read_bytes(), yaml.CSafeLoader)
        if not isinstance(config, dict) or not config.keys() >= _NEEDED:
            raise ValueError(
                f"{self.folder / CONFIG} is damaged; restore it. riskrl.load does not need it"
            )
        nodes.refuse_code_in(self.folder, config)
        return with_signals(config)

    def write_json(self, name: str, data: dict[str, Any]) -> None:
        self.write(name, as_json({"format": FORMAT, **data}, indent=1).encode())

    def read_json(self, name: str) -> dict[str, Any] | None:
        path = self.folder / name
        if not path.exists():
            return None
        try:
            data = json.loads(path.read_bytes(), object_hook=_with_open_ends)
        except ValueError:
            raise ValueError(f"{path} is damaged; delete it, and `riskrl resume` the run") from None
        check_format(path, data)
        if name == CURVES and data["format"] == 1:
            data["tail"] = 1.0
        if name == RESULT and data["format"] == 1:
            data = {"objective": "static", "guaranteed": data["exact"], "thin": False} | data
        if name == RESULT and data["format"] <= 2:
            data = with_signals({"baselines": [], "beaten_by": [], "incurred": {}} | data)
            data["constraints"] = [data["constraint"]] if "constraint" in data else []
        return data

    def write_tensors(self, name: str, data: dict[str, Any]) -> None:
        torch.save({"format": FORMAT, **_plain(data)}, buffer := io.BytesIO())
        self.write(name, buffer.getvalue())

    def save_checkpoint(self, updates: int, data: dict[str, Any]) -> None:
        """Keeps the one before as well, in case this one is damaged later."""
        name = f"{updates:09d}.pt"
        blocks = {key: block for ring in _rings(data) for key, block in ring.pop(BLOCKS).items()}
        for block in blocks.keys() - self._blocks:  # a view would save the whole ring
            self.write_tensors(
                f"{_REPLAY}/{block}.pt", {BLOCKS: [x.clone() for x in blocks[block]]}
            )
        self.write_tensors(f"{CHECKPOINTS}/{name}", data)
        for path in [path for path in self._checkpoints() if path.name < name][1:]:
            path.unlink()
        for path in (self.folder / _REPLAY).glob("*.pt"):
            if path.stem not in blocks.keys() | self._blocks:
                path.unlink()
        self._blocks = set(blocks)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def checkpoint(self) -> dict[str, Any] | None:
        """The newest checkpoint that is whole, or None before the first."""
        return self._first_whole(self._checkpoints(), self._with_blocks)

    def agent(self) -> dict[str, Any]:
        """The reported agent; for a run that has not finished, its newest checkpoint's."""
        final = self.folder / AGENT
        data = self._first_whole([final] if final.exists() else self._checkpoints(), _read)
        if data is None:
            raise ValueError(f"{self.folder} has no checkpoint yet; use `riskrl resume`")
        nodes.refuse_code_in(self.folder, data["agent"]["body"])
        return data["agent"]

    def _checkpoints(self) -> list[Path]:
        return sorted((self.folder / CHECKPOINTS).glob("[0-9]*.pt"), reverse=True)

    def _with_blocks(self, path: Path) -> dict[str, Any]:
        rings = _rings(data := _read(path))
        for ring in rings:
            files = {name: self.folder / _REPLAY / f"{name}.pt" for name in ring[BLOCK_NAMES]}
            ring[BLOCKS] = {name: _read(file)[BLOCKS] for name, file in files.items()}
        self._blocks = {name for ring in rings for name in ring[BLOCKS]}
        return data

    def _first_whole(
        self, paths: list[Path], read: Callable[[Path], dict[str, Any]]
    ) -> dict[str, Any] | None:
        for path in paths:
            try:
                data = read(path)
            except _DAMAGE:
                if path == paths[-1]:
                    raise ValueError(f"{path} is damaged, and nothing older is whole") from None
                warnings.warn(f"{path} is damaged; using the checkpoint before it", stacklevel=1)
                continue
            check_format(path, data)
            return data
        return None
