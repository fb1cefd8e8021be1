"""A run's result in plain words."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

_VERDICTS = {
    "met": "is met",
    "violated": "is violated",
    "undecided": "is undecided: there are too few independent episodes to tell",
}


def span(interval: list[float]) -> str:
    return f"{interval[0]:.5g} to {interval[1]:.5g}"


def plus_or_minus(value: float, error: float) -> str:
    """The error is left out when it lies beyond the digits shown."""
    return f"{value + 0:.6g}" + (f" ± {error:.2g}" if error > 5e-6 * abs(value) + 1e-300 else "")


def kind_of_interval(score: Mapping[str, Any]) -> str:
    if score["guaranteed"]:
        return "guaranteed"
    return "approximate, too few in the tail to trust" if score["thin"] else "approximate"


def constraint_line(limit: dict[str, Any]) -> str:
    return f"The limit of {limit['limit']:g} on {limit['measure']} {_VERDICTS[limit['verdict']]}."


def defeat(result: dict[str, Any]) -> list[str]:
    """The sentence that goes first if some simple policy did better."""
    if not (names := result["beaten_by"]):
        return []
    rows = {row["name"]: row for row in result["baselines"]}
    static = result["objective"] == "static" and "constraint" not in result
    shown = [f"{name} ({rows[name]['risk'] + 0:.5g})" if static else name for name in names]
    return [
        f"This policy is beaten by {'a baseline' if len(names) == 1 else 'baselines'}: "
        f"{', '.join(shown)}. Train for more steps, or use the baseline."
    ]


def _price_of_caution(result: dict[str, Any]) -> list[str]:
    if not (neutral := result.get("neutral")):
        return []
    if result["selected"] == neutral["name"]:
        return ["No cautious policy did better in trials, so this is the risk-neutral one."]
    own, (low, high) = result["sampled"], neutral["interval"]
    limited = f", {neutral['constraint']:.5g} on the constraint" if "constraint" in neutral else ""
    return [
        f"On the same draws, the risk-neutral policy has a risk of {neutral['risk'] + 0:.5g}"
        f"{limited} and a mean of {neutral['mean'] + 0:.5g}.",
        f"Caution changed the risk by {neutral['difference'] + 0:+.4g} ({low + 0:.4g} to "
        f"{high + 0:.4g}) and the mean by {own['mean'] - neutral['mean'] + 0:+.4g}.",
    ]


def findings(result: dict[str, Any]) -> list[str]:
    """What the scores mean, a sentence each."""
    lines, sampled = [], result["sampled"]
    if result["exact"]:
        lines.append(
            f"On {result['episodes']:,} fresh episodes the risk of the total was "
            f"{sampled['risk']:.5g} (approximate 95% interval {span(sampled['interval'])})."
        )
    lines += _price_of_caution(result)
    if result["optimum"] is not None:
        best, gap = result["optimum"], result["gap"]
        lines.append(
            f"The optimum is {plus_or_minus(best, result['optimum_error'])}, and this policy's "
            f"gap to it is {'' if result['exact'] or 'static' in result else 'about '}"
            f"{gap if abs(gap) > 1e-9 * abs(best) else 0:.3g}."
        )
    if "regret" in result:
        spread = ", with a deviation of {regret_deviation:.3g} over {replicas} replicas".format_map(
            result
        )
        lines.append(f"The regret is {result['regret']:.5g}{spread * (result['replicas'] > 1)}.")
    if limit := result.get("constraint"):
        lines.append(constraint_line(limit))
    if result["cut_in_training"]:
        lines.append(f"{result['cut_in_training']:,} training episodes were cut at the step limit.")
    return lines + [f"Note: {note}" for note in result["notes"]]


def summary(result: dict[str, Any], folder: Path) -> str:
    lines = [
        *defeat(result),
        f"Trained on {result['env']} for {result['env_steps']:,} steps "
        f"in {result['seconds']:.0f} s.",
    ]
    if "static" in result:
        bounds = result["interval"]
        within = f" ({span(bounds)})" if bounds and span(bounds[:1] * 2) != span(bounds) else ""
        lines.append(
            f"Nested {result['measure']}: {result['risk'] + 0:.6g}{within}, {result['method']}."
        )
    total = result | result.get("static", {})
    rows = [
        ("risk", total),
        ("mean", {"risk": result["mean"], "interval": result["mean_interval"]}),
    ]
    rows += [("constraint", result["constraint"])] if "constraint" in result else []
    how = (
        f"on {result['episodes']:,} fresh episodes, with 95% intervals ({kind_of_interval(result)})"
    )
    lines.append(f"Total costs (lower is better) {'computed exactly' if result['exact'] else how}:")
    for name, row in rows:
        within = "" if result["exact"] else f"({span(row['interval'])})  "
        lines.append(
            f"  {name:<11}{row['risk'] + 0:<12.6g}{within}{row.get('measure', '')}".rstrip()
        )
    lines += findings(result)
    lines.append(f"Files are in {folder}: result.json, plots, the agent and TensorBoard events.")
    return "\n".join(lines)
