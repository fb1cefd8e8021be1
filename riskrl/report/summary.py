"""A run's result in plain words."""

from pathlib import Path
from typing import Any

_VERDICTS = {
    "met": "is met",
    "violated": "is violated: no policy that meets it was found",
    "undecided": "is undecided: these episodes cannot tell; raise eval_episodes",
}


def _span(interval: list[float]) -> str:
    return f"{interval[0]:.5g} to {interval[1]:.5g}"


def plus_or_minus(value: float, error: float) -> str:
    """The error is left out when it lies beyond the digits shown."""
    return f"{value + 0:.6g}" + (f" ± {error:.2g}" if error > 5e-6 * abs(value) + 1e-300 else "")


def summary(result: dict[str, Any], folder: Path) -> str:
    episodes, sampled = f"{result['episodes']:,} fresh episodes", result["sampled"]
    rows = [
        ("risk", result["risk"], result["interval"], result["measure"]),
        ("mean", result["mean"], result["mean_interval"], ""),
    ]
    if limit := result.get("constraint"):
        rows.append(("constraint", limit["risk"], limit["interval"], limit["measure"]))
    how = (
        "computed exactly" if result["exact"] else f"on {episodes}, with approximate 95% intervals"
    )
    lines = [
        f"Trained on {result['env']} for {result['env_steps']:,} steps "
        f"in {result['seconds']:.0f} s.",
        f"Costs (lower is better) {how}:",
    ]
    for name, value, interval, measure in rows:
        span = "" if result["exact"] else f"({_span(interval)})  "
        lines.append(f"  {name:<11}{value + 0:<12.6g}{span}{measure}".rstrip())
    if result["exact"]:
        lines.append(
            f"On {episodes} the risk was {sampled['risk']:.5g} "
            f"(approximate 95% interval {_span(sampled['interval'])})."
        )
    if result["optimum"] is not None:
        best, gap = result["optimum"], result["gap"]
        lines.append(
            f"The optimum is {plus_or_minus(best, result['optimum_error'])}, and this policy's "
            f"gap to it is {'' if result['exact'] else 'about '}"
            f"{gap if abs(gap) > 1e-9 * abs(best) else 0:.3g}."
        )
    if limit:
        lines.append(f"The limit of {limit['limit']:g} {_VERDICTS[limit['verdict']]}.")
    if result["cut_in_training"]:
        lines.append(f"{result['cut_in_training']:,} training episodes were cut at the step limit.")
    lines += [f"Note: {note}" for note in result["notes"]]
    lines.append(f"Files are in {folder}: result.json, plots, the agent and TensorBoard events.")
    return "\n".join(lines)
