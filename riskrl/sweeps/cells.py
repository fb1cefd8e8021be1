"""A sweep's cells: checking them, giving each a folder, and listing them in sweep.json."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from riskrl.api.runs import prepared
from riskrl.config import nodes
from riskrl.training import store

MANIFEST = "sweep.json"
_INCIDENTAL = ("out", "device", "threads")  # they do not make a run another one


@dataclass
class Cell:
    keys: dict[str, Any]  # the swept ones
    config: dict[str, Any]
    name: str = ""  # of its run's folder
    tail: float | None = None  # if it asks a run at another tail, instead of training its own

    @property
    def asked(self) -> dict[str, Any]:
        """The config that it stands for: its run's, but for the tail."""
        tail = {} if self.tail is None else {"tail": self.tail}
        return self.config | {"risk": self.config["risk"] | tail}


def identity(config: dict[str, Any], ignored: tuple[str, ...] = ()) -> str:
    kept = {key: value for key, value in config.items() if key not in (*_INCIDENTAL, *ignored)}
    for part in ("learner", "env"):
        if isinstance(node := kept.get(part), dict):  # unset is the same as absent
            kept[part] = {key: value for key, value in node.items() if value is not None}
    return hashlib.sha256(json.dumps(_floats(kept), sort_keys=True).encode()).hexdigest()


def _floats(data: Any) -> Any:
    """So that 1 and 1.0 are the same setting."""
    if isinstance(data, dict):
        return {str(key): _floats(item) for key, item in data.items()}
    if isinstance(data, list):
        return [_floats(item) for item in data]
    return int(data) if isinstance(data, float) and data.is_integer() else data


def label(keys: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in keys.items()) or "the run"


def validated(cells: list[Cell], faults: list[str]) -> list[Cell]:
    """With every default filled in, and without repeats. Names all bad cells at once."""
    found: dict[str, Cell] = {}
    causes: dict[str, list[str]] = {}
    for cell in cells:
        try:
            with prepared(cell.config, None) as (_, config):
                if config["env"] is None:
                    raise ValueError("a sweep compares policies on fresh episodes; add an env")
                found.setdefault(identity(config), Cell(cell.keys, config))
        except (ValueError, OSError) as error:
            causes.setdefault(str(error), []).append(label(cell.keys))
    faults = faults + [f"{'; '.join(labels)}: {cause}" for cause, labels in causes.items()]
    if faults:
        raise ValueError("nothing was trained, since some cells are bad:\n  " + "\n  ".join(faults))
    return list(found.values())


def sharing_runs(cells: list[Cell]) -> list[Cell]:
    """Of cells that differ only in their tail, the middle one is trained and serves the others."""
    families: dict[str, list[Cell]] = {}
    for cell in cells:
        config = cell.config
        kind = config["risk"]["_target_"], config["learner"]["_target_"], config["constraint"]
        if kind != ("riskrl.CVaR", "riskrl.PPO", None) or config["objective"] != "static":
            raise ValueError("one_run=true needs static risk=cvar, learner=ppo and no constraint")
        families.setdefault(identity(config, ("risk",)), []).append(cell)
    for family in families.values():
        tails = sorted(tail for cell in family if (tail := cell.config["risk"]["tail"]) < 1)
        for cell in family:
            if tails and (own := cell.config["risk"]["tail"]) != (middle := tails[len(tails) // 2]):
                cell.tail, cell.config["risk"]["tail"] = own, middle
    return cells


def place(folder: Path, cells: list[Cell], command: str) -> list[Cell]:
    """Name the cells and write the manifest. Only a folder with a cell's config is reused."""
    runs = (store.Run(path.parent) for path in sorted(folder.glob(f"*/{store.CONFIG}")))
    taken = {run.folder.name: identity(run.read_config()) for run in runs}
    names = {code: name for name, code in taken.items()}
    for cell in sorted(cells, key=lambda cell: cell.tail is not None):
        if (code := identity(cell.config)) not in names:
            name = re.sub(r"[^\w.=,+-]+", "_", label(cell.keys).replace(" ", ","))[:120]
            while name.lower() in map(str.lower, taken):
                name += f"-{code[:6]}"
            names[code], taken[name] = name, code
        cell.name = names[code]

    # An earlier command's cells stay, if they differ from these only in swept keys.
    earlier = read(folder)[0] if (folder / MANIFEST).exists() else []
    swept = list(dict.fromkeys(key for cell in [*cells, *earlier] for key in cell.keys))
    fixed, given = {_fixed(cell, swept) for cell in cells}, {identity(cell.asked) for cell in cells}
    kept = [c for c in earlier if _fixed(c, swept) in fixed and identity(c.asked) not in given]
    listed = cells + [cell for cell in kept if taken.get(cell.name) == identity(cell.config)]
    for cell in listed:
        flat = nodes.flatten(cell.config)
        cell.keys = {k: cell.keys.get(k, flat.get(k)) for k in swept if k in cell.keys or k in flat}
    manifest = {"command": command, "cells": [asdict(cell) for cell in listed]}
    store.Run(folder).write_json(MANIFEST, manifest)
    return cells


def read(folder: Path) -> tuple[list[Cell], str]:
    """The cells, and the command that last listed them."""
    manifest = store.Run(folder).read_json(MANIFEST) or {}
    nodes.refuse_code_in(folder, manifest)
    cells = [Cell(**x | {"config": store.with_signals(x["config"])}) for x in manifest["cells"]]
    return cells, manifest["command"]


def _fixed(cell: Cell, swept: list[str]) -> str:
    flat = nodes.flatten(cell.config)
    return identity({k: x for k, x in flat.items() if not {k, k.partition(".")[0]} & {*swept}})
