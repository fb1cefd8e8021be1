"""report.html: one page that needs nothing else."""

import base64
from importlib.resources import files
from typing import Any

import jinja2

from riskrl.report.figures import figure, span
from riskrl.report.frontier import cross_table, frontier_table
from riskrl.report.plots import draw_run
from riskrl.report.summary import (
    defeat,
    episodes_name,
    findings,
    kind_of_interval,
    limit_rows,
    measure_of,
    played,
    resolution,
    totals_name,
    training_of,
    value_lines,
)

_MOST_NOTES = 20
_CAPTIONS = {
    "frontier": "Mean cost against each policy's own risk",
    "limits": "The best objective that was found, against the constrained measure",
    "yardstick": "What a lower mean costs in risk, by the sweep's most cautious measure",
    "costs": "The distribution of an episode's total cost",
    "learning": "Progress during training",
    "constraints": "Each constrained measure during training",
    "policy": "The policy and its value",
}


def run_page(result: dict[str, Any], curves: dict[str, Any], command: str | None) -> str:
    total, how, least = played(result), kind_of_interval(result), resolution(result)
    risk, mean = figure(total["risk"], least), figure(total["mean"], least)
    whose = "logging policy's" if "logged" in result else "policy's"
    lead = (
        f"After {training_of(result)} of training, the {result['measure']} of the {whose} "
        f"total cost is {risk} and its mean is {mean}."
    )
    scores = [(result["measure"], total["risk"], total["interval"])]
    scores.append(("Mean", total["mean"], total["mean_interval"]))
    rows = [
        [name, figure(x, least, 6), "exact" if result["exact"] else span(ends)]
        for name, x, ends in scores
    ]
    rows += [[*row[:2], "exact" if result["exact"] else row[2]] for row in limit_rows(total)]
    note = "" if result["exact"] else f"On {episodes_name(result)}. Intervals are {how}."
    tables = [(totals_name(result), note, [["measure", "cost", "95% interval"], *rows])]
    lines = [*defeat(result), *value_lines(result), lead]
    lines += [*filter(None, [result.get("read")]), *findings(result)]
    title = f"{measure_of(result)} on {result['env']}"
    return _page(title, lines, draw_run(result, curves), tables, command)


def sweep_page(sweep: dict[str, Any], pictures: dict[str, bytes]) -> str:
    envs = list(dict.fromkeys(row["result"]["env"] for row in sweep["rows"]))
    tables = [
        (
            "The frontier",
            "Means over seeds, ± half of a 95% interval. The gap is the distance to the optimum.",
            frontier_table(sweep),
        ),
        (
            "Every policy under every measure",
            "The risk of the total cost, from 2,000 points of each run's distribution.",
            cross_table(sweep),
        ),
    ]
    title = f"A sweep of {len(sweep['rows']):,} runs on {', '.join(envs[:3]) or 'nothing'}"
    return _page(title, sweep_findings(sweep), pictures, tables if envs else [], sweep["command"])


def sweep_findings(sweep: dict[str, Any]) -> list[str]:
    groups, measure, lines = sweep["groups"], sweep["yardstick"], []
    if any(group["limits"] for group in groups):
        lines += _limit_findings(groups)
    elif measure and len({str([x["config"][k] for k in ("env", "signal")]) for x in groups}) == 1:
        safe = min(groups, key=lambda group: (group["under"][measure][0], group["mean"][0]))
        bold = min(groups, key=lambda group: (group["mean"][0], group["under"][measure][0]))
        lines.append(
            f"By {measure}, the safest policy is {safe['name']}: its risk is "
            f"{safe['under'][measure][0] + 0:.4g} and its mean cost {safe['mean'][0] + 0:.4g}."
        )
        lines.append(
            "It also has the best mean."
            if bold is safe
            else f"The best mean, {bold['mean'][0] + 0:.4g}, comes from {bold['name']}, "
            "whose risk by "
            f"that measure is {bold['under'][measure][0] + 0:.4g}."
        )
    if solved := [group for group in groups if group["optimum"] is not None]:
        far = max(solved, key=lambda group: group["risk"][0] - group["optimum"])
        gap = round(far["risk"][0] - far["optimum"], 12) + 0
        lines.append(
            f"The largest gap to an exact optimum is {gap:.3g}, for {far['name']}, "
            f"whose optimum is {far['optimum'] + 0:.4g}."
        )
    if beaten := sum(group["beaten_by"] is not None for group in groups):
        lines.append(f"Another policy beats {beaten} of the {len(groups)} at their own objective.")
    lines += [f"Failed: {name}: {cause}" for name, cause in sweep["failed"].items()]
    remarks: dict[str, list[str]] = {}
    for row in sweep["rows"]:
        for note in row["notes"]:
            remarks.setdefault(note, []).append(row["name"])
    for note, names in list(remarks.items())[:_MOST_NOTES]:
        more = f" and {len(names) - 3} more" * (len(names) > 3)
        lines.append(f"Note on {'; '.join(names[:3])}{more}: {note}")
    if len(remarks) > _MOST_NOTES:
        lines.append(f"frontier.csv has {len(remarks) - _MOST_NOTES:,} more notes.")
    return lines + sweep["notes"]


def _limit_findings(groups: list[dict[str, Any]]) -> list[str]:
    lines = []
    for group in groups:
        for limit in group["limits"]:
            if limit["verdicts"] == {"violated": len(group["runs"])}:
                lines.append(
                    f"{group['name']} never keeps its limit on {limit['measure']}: the least that "
                    f"it reached is {limit['least'] + 0:.4g}."
                )
    return lines


def _page(
    title: str, lines: list[str], pictures: dict[str, bytes], tables: list[Any], command: str | None
) -> str:
    source = (files("riskrl.report") / "page.html").read_text("utf-8")
    figures = [
        (_CAPTIONS[name], base64.b64encode(data).decode()) for name, data in pictures.items()
    ]
    return jinja2.Template(source, autoescape=True).render(
        title=title, lines=lines, figures=figures, tables=tables, command=command
    )
