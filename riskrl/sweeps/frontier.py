"""A sweep's finished runs as plain data: rows, their means over seeds, and a cross table."""

import csv
import io
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import stdtrit

from riskrl import store
from riskrl.assembly import make_risk
from riskrl.sweeps import cells as manifest
from riskrl.sweeps.job import ERROR, extras_name, finished

_COLUMNS = ("risk", "mean", "optimum", "gap", "regret", "env_steps", "measure")


def gather(folder: Path) -> dict[str, Any]:
    cells, command = manifest.read(folder)
    rows = [_row(folder, cell) for cell in cells if finished(folder, cell)]
    failed = {manifest.label(c.keys): _fault(folder, c) for c in cells if not finished(folder, c)}
    by_policy: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        keys = {key: value for key, value in row["keys"].items() if key != "seed"}
        by_policy.setdefault(manifest.label(keys), []).append(row)
    groups = [_group(name, runs) for name, runs in by_policy.items()]
    return {"command": command, "rows": rows, "failed": failed, "groups": groups} | _cross(groups)


def as_csv(rows: list[dict[str, Any]]) -> bytes:
    records, swept = [], []
    for row in rows:
        result = row["result"]
        # The swept key `risk` names a measure, and the column `risk` is its value.
        record = {"risk.name" if key == "risk" else key: x for key, x in row["keys"].items()}
        swept += list(record)
        record |= {key: result[key] for key in _COLUMNS if result.get(key) is not None}
        record |= dict(zip(("risk_low", "risk_high"), result["interval"] or (), strict=False))
        if limit := result.get("constraint"):
            record |= {"constraint_risk": limit["risk"], "verdict": limit["verdict"]}
        records.append({key: _inert(x) for key, x in (record | {"run": row["name"]}).items()})
    names = dict.fromkeys([*swept, "risk", "mean", *(key for record in records for key in record)])
    writer = csv.DictWriter(text := io.StringIO(), list(names), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def _inert(value: Any) -> Any:
    """A spreadsheet would take such text for a formula."""
    return f"'{value}" if isinstance(value, str) and value[:1] in tuple("=+-@\t\r") else value


def _fault(folder: Path, cell: manifest.Cell) -> str:
    path = folder / cell.name / ERROR
    return path.read_text("utf-8") if path.exists() else "it did not finish"


def _row(folder: Path, cell: manifest.Cell) -> dict[str, Any]:
    run = store.Run(folder / cell.name)
    result, curves, extras = (
        run.read_json(name) or {} for name in (store.RESULT, store.CURVES, extras_name(cell))
    )
    return {
        "name": cell.name,
        "keys": cell.keys,
        "config": cell.asked,
        "result": result | extras.get("result", {}) | {"optimal_mean": extras.get("optimal_mean")},
        "curves": curves
        | {"costs": extras.get("costs", curves["costs"]), "tail": cell.tail or curves["tail"]},
    }


def _over_seeds(values: list[float]) -> list[float]:
    """The mean, and half the width of Student's 95% interval: 0 for one seed."""
    count = len(values)
    spread = (
        stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count) if count > 1 else 0
    )
    return [float(np.mean(values)), float(spread)]


def _group(name: str, runs: list[dict[str, Any]]) -> dict[str, Any]:
    results = [run["result"] for run in runs]
    group = {
        key: results[0].get(key) for key in ("measure", "objective", "optimum", "optimal_mean")
    }
    for key in ("risk", "mean", "regret"):
        group[key] = _over_seeds([result[key] for result in results]) if key in results[0] else None
    verdicts = [result["constraint"]["verdict"] for result in results if "constraint" in result]
    group["verdicts"] = ", ".join(f"{verdicts.count(v)} {v}" for v in dict.fromkeys(verdicts))
    return group | {"name": name, "runs": runs, "beaten_by": None, "under": {}}


def _cross(groups: list[dict[str, Any]]) -> dict[str, Any]:
    """Score each policy's total cost under each measure, and flag those beaten at their own."""
    sketches = [run["curves"]["costs"] for group in groups for run in group["runs"]]
    costs, sizes = torch.tensor(sketches, dtype=torch.float64), [len(g["runs"]) for g in groups]
    notes, tables = [], {}
    for measure, recipe in {g["measure"]: g["runs"][0]["config"]["risk"] for g in groups}.items():
        try:
            risk = make_risk("risk", recipe)
            values = torch.cat([risk(rows) for rows in costs.split(512)])
        except ValueError as error:
            notes.append(f"{measure} is left out of the cross table: {error}.")
            continue
        tables[measure] = [seeds.tolist() for seeds in values.split(sizes)]
        for group, seeds in zip(groups, tables[measure], strict=True):
            group["under"][measure] = [sum(seeds) / len(seeds), 0.0]
    # The measure that scores these policies worst is the most cautious, and the yardstick for all.
    yardstick = max(tables, key=lambda m: sum(g["under"][m][0] for g in groups), default=None)
    for group, seeds in zip(groups, tables.get(yardstick or "", []), strict=False):
        group["under"][yardstick] = _over_seeds(seeds)

    worlds = [json.dumps([g["runs"][0]["config"][k] for k in ("env", "discount")]) for g in groups]
    for group, world in zip(groups, worlds, strict=True):
        own = group["measure"]
        if own in tables and group["objective"] == "static" and not group["verdicts"]:
            rivals = (g for g, theirs in zip(groups, worlds, strict=True) if theirs == world)
            best, value = min(rivals, key=lambda g: g["under"][own][0]), group["under"][own][0]
            luck = np.mean([np.ptp(run["result"]["interval"]) / 2 for run in group["runs"]])
            if best["under"][own][0] < value - luck / math.sqrt(len(group["runs"])) - 1e-6 * abs(
                value
            ):
                group["beaten_by"] = best["name"]
    return {"measures": list(tables), "yardstick": yardstick, "notes": notes}
