"""A run's result in plain words."""

from pathlib import Path
from typing import Any


def _span(interval: list[float]) -> str:
    return f"{interval[0]:.5g} to {interval[1]:.5g}"


def summary(result: dict[str, Any], folder: Path) -> str:
    lines = [
        f"Trained on {result['env']} for {result['env_steps']:,} steps "
        f"in {result['seconds']:.0f} s.",
        f"Costs (lower is better) on {result['episodes']:,} fresh episodes, "
        "with approximate 95% intervals:",
        f"  risk  {result['risk']:<10.5g} ({_span(result['interval'])})  {result['measure']}",
        f"  mean  {result['mean']:<10.5g} ({_span(result['mean_interval'])})",
    ]
    if result["cut_in_training"]:
        lines.append(f"{result['cut_in_training']:,} training episodes were cut at the step limit.")
    lines += [f"Note: {note}" for note in result["notes"]]
    lines.append(f"Files are in {folder}: result.json, plots, the agent and TensorBoard events.")
    return "\n".join(lines)
