"""A run's result in plain words."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from riskrl.config.keys import constraint_key
from riskrl.envs.signals import MAIN
from riskrl.report.figures import figure, plus_or_minus, span, width

_VERDICTS = {
    "met": "is met",
    "violated": "is violated",
    "undecided": "is undecided: these episodes cannot tell",
}


def resolution(result: Mapping[str, Any]) -> float:
    """The difference between two of a result's figures that should still show."""
    sampled = result["sampled"]
    gaps = width(sampled["interval"]), abs(sampled["risk"] - sampled["mean"]), result.get("gap", 0)
    return min((gap for gap in gaps if gap > 1e-9 * abs(sampled["risk"])), default=0.0)


def played(result: dict[str, Any]) -> dict[str, Any]:
    """With the figures of real episodes in the place of a nested value or of an estimate."""
    return result | result.get("static", {}) | result.get("logged", {})


def episodes_name(result: Mapping[str, Any]) -> str:
    return f"{result['episodes']:,} {'logged' if 'logged' in result else 'fresh'} episodes"


def training_of(result: Mapping[str, Any]) -> str:
    steps = result.get("logged_steps")
    return f"{steps:,} logged steps" if steps else f"{result['env_steps']:,} steps"


def totals_name(result: Mapping[str, Any]) -> str:
    steps = result.get("first_steps")
    name = f"Costs of the first {steps:,} steps" if steps else "Total costs"
    name += " of the logging policy" * ("logged" in result)
    return name + f" in the signal {result['signal']}" * (result["signal"] != MAIN)


def value_lines(result: Mapping[str, Any]) -> list[str]:
    """The objective's value, where the episodes' totals do not give it."""
    if "logged" not in result:
        return [_nested_line(result)] if "static" in result else []
    nested = "nested " * (result["objective"] == "nested")
    figures = [f"{result['risk'] + 0:.4g} for its {nested}{measure_of(result)}"]
    figures += [f"{x['risk'] + 0:.4g} for {measure_of(x)}" for x in result["constraints"]]
    return [
        f"The new policy was never played. An off-policy estimate is {', and '.join(figures)}. "
        "It has no interval and is often too good: score it with `riskrl evaluate RUN env=...`."
    ]


def _nested_line(result: Mapping[str, Any]) -> str:
    if (value := result["risk"]) is None:
        return f"Nested {result['measure']}: no value can be given, since {result['method']}."
    ends = result["interval"] or [value, value]
    within = f" ({span(ends)})" if width(ends) > 1e-6 * abs(value) else ""
    return (
        f"Nested {result['measure']}: {figure(value, width(ends), 6)}{within}, {result['method']}."
    )


def kind_of_interval(score: Mapping[str, Any]) -> str:
    if score["guaranteed"]:
        return "guaranteed"
    return "approximate, too few in the tail to trust" if score["thin"] else "approximate"


def measure_of(score: Mapping[str, Any]) -> str:
    signal = score.get("signal", MAIN)
    return f"{score['measure']}{f' of {signal}' * (signal != MAIN)}"


def constraint_line(limit: dict[str, Any]) -> str:
    return (
        f"The limit of {limit['limit']:.12g} on {measure_of(limit)} {_VERDICTS[limit['verdict']]}."
    )


def limit_rows(result: Mapping[str, Any]) -> list[list[str]]:
    """For each constraint: its measure, its risk and its interval."""
    return [
        [measure_of(x), figure(x["risk"], width(x["interval"]), 6), span(x["interval"])]
        for x in result["constraints"]
    ]


def _limit_lines(result: dict[str, Any]) -> list[str]:
    limits = result["constraints"]
    lines = [constraint_line(limit) for limit in limits]
    if broken := [f"{x['risk'] + 0:.4g}" for x in limits if x["verdict"] == "violated"]:
        lines.append(
            f"The least that this run reached is {' and '.join(broken)}: raise the limit, or "
            "train for more steps."
        )
    elif "logged" not in result and any(limit["verdict"] == "undecided" for limit in limits):
        lines.append("`riskrl evaluate` with more eval_episodes may decide it.")
    for signal in dict.fromkeys(x["signal"] for x in limits):
        if paid := result["incurred"].get(signal):
            lines.append(
                f"Training incurred {paid['training']:,.6g} of {signal} in {paid['episodes']:,} "
                f"episodes ({paid['training'] / paid['episodes']:.4g} each)"
                + f", and the trials {paid['trials']:,.6g}" * bool(paid["trials"])
                + "."
            )
    return lines


def defeat(result: dict[str, Any]) -> list[str]:
    """The sentence that goes first if some simple policy did better."""
    if not (names := result["beaten_by"]):
        return []
    rows = {row["name"]: row for row in result["baselines"]}
    static = result["objective"] == "static" and not result["constraints"]
    least = resolution(result)
    shown = [f"{name} ({figure(rows[name]['risk'], least)})" if static else name for name in names]
    return [
        f"This policy is beaten by {'a baseline' if len(names) == 1 else 'baselines'}: "
        f"{', '.join(shown)}. Train for more steps, or use the baseline."
    ]


def _price_of_caution(result: dict[str, Any]) -> list[str]:
    if not (neutral := result.get("neutral")):
        return []
    if result["selected"] == neutral["name"]:
        return ["No cautious policy did better in trials, so this is the risk-neutral one."]
    shown = partial(figure, resolution=resolution(result))
    pairs = zip(neutral.get("constraints", ()), result["constraints"], strict=False)
    limited = "".join(f", {x + 0:.4g} on {measure_of(limit)}" for x, limit in pairs)
    return [
        f"On the same draws, the risk-neutral policy has a risk of {shown(neutral['risk'])}"
        f"{limited} and a mean of {shown(neutral['mean'])}.",
        f"Caution changed the risk by {neutral['difference'] + 0:+.4g} "
        f"({span(neutral['interval'], 4)}) and the mean by "
        f"{neutral['mean_difference'] + 0:+.4g}.",
    ]


def findings(result: dict[str, Any]) -> list[str]:
    """What the scores mean, a sentence each."""
    lines, sampled, least = [], result["sampled"], resolution(result)
    if result["exact"]:
        lines.append(
            f"On {result['episodes']:,} fresh episodes the risk of the total was "
            f"{figure(sampled['risk'], least)} "
            f"(approximate 95% interval {span(sampled['interval'])})."
        )
    lines += _price_of_caution(result)
    if result["optimum"] is not None:
        best, gap = result["optimum"], result["gap"]
        about = "" if result["exact"] or "static" in result else "about "
        gap = gap if abs(gap) > 1e-9 * abs(best) else 0
        own = f", and this policy's gap to it is {about}{gap:.3g}"
        kept = all(limit["verdict"] != "violated" for limit in result["constraints"])
        lines.append(
            f"The optimum{' within the limits' * bool(result['constraints'])} is "
            f"{plus_or_minus(best, result['optimum_error'], least)}{own * kept}."
        )
    if "regret" in result:
        spread = ", with a deviation of {regret_deviation:.3g} over {replicas} replicas".format_map(
            result
        )
        lines.append(f"The regret is {result['regret']:.5g}{spread * (result['replicas'] > 1)}.")
    lines += _limit_lines(result)
    if result["cut_in_training"]:
        lines.append(f"{result['cut_in_training']:,} training episodes were cut at the step limit.")
    return lines + [f"Note: {note}" for note in result["notes"]]


def summary(result: dict[str, Any], folder: Path) -> str:
    lines = [
        *defeat(result),
        f"Trained on {result['env']} for {training_of(result)} in {result['seconds']:.0f} s.",
        *value_lines(result),
    ]
    total = played(result)
    shown = partial(figure, resolution=resolution(result), digits=6)
    rows = {
        "risk": [measure_of(result), shown(total["risk"]), span(total["interval"])],
        "mean": ["", shown(total["mean"]), span(total["mean_interval"])],
    }
    rows |= {constraint_key(index): row for index, row in enumerate(limit_rows(total))}
    how = f"on {episodes_name(result)}, with 95% intervals ({kind_of_interval(result)})"
    how = "computed exactly" if result["exact"] else how
    lines.append(f"{totals_name(result)} (lower is better) {how}:")
    for name, (measure, value, ends) in rows.items():
        within = "" if result["exact"] else f"({ends})  "
        lines.append(f"  {name:<{max(10, *map(len, rows))}} {value:<11} {within}{measure}".rstrip())
    lines += findings(result)
    lines.append(f"Files are in {folder}: result.json, plots, the agent and TensorBoard events.")
    return "\n".join(lines)
