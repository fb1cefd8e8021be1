"""`riskrl solve`, `riskrl evaluate` and `riskrl estimate`."""

import contextlib
import warnings
from typing import Any

import torch

import riskrl
from riskrl.checks import number, span
from riskrl.cli.config import compose, plain_overrides, with_measure
from riskrl.config import nodes, presets
from riskrl.evaluation.bounds.diagnostics import shows_dependence
from riskrl.evaluation.bounds.scores import scored
from riskrl.report.evaluation import evaluation_text, measure_table
from riskrl.report.figures import plus_or_minus
from riskrl.report.summary import measure_of
from riskrl.training.build import Settings, make_env, make_risk
from riskrl.training.constraints import gathered
from riskrl.training.store import Run

Answer = tuple[dict[str, Any], str]  # for a program, and for a person


def solve(arguments: list[str]) -> Answer:
    if (config := compose(arguments)) is None:
        return {}, ""
    nodes.check_keys("config", Settings, config := gathered(config))
    if config.get("data"):
        raise ValueError(
            "to solve a log, call riskrl.solve(riskrl.fit_model(FILE), risk) in Python"
        )
    with contextlib.closing(make_env(config["env"])) as env:  # for its name
        risk = make_risk("risk", config["risk"])
    limits, signal, objective = (config[key] for key in ("constraint", "signal", "objective"))
    keys = {"constraint": limits, "signal": signal, "out": config["out"]}
    best = riskrl.solve(config["env"], config["risk"], objective, config["discount"], **keys)
    if best.cut_at:
        warnings.warn(f"episodes are cut at {best.cut_at:,} steps; see env.max_steps", stacklevel=1)
    names = {"env": str(env), "measure": str(risk), "objective": objective}
    what = f"{objective} {measure_of({'measure': risk, 'signal': signal})} on {env}"
    within = " within the limits" * bool(limits)
    text = f"The least {what}{within} is {plus_or_minus(best.optimum, best.error, 0.1)}"
    text += f"\nAn agent that reaches it is in {config['out']}" * (config["out"] is not None)
    return {"optimum": best.optimum, "error": best.error, **names}, text


def evaluate(folder: str, arguments: list[str]) -> Answer:
    risk, rest = with_measure(arguments, Run.open(folder).read_config()["risk"])
    keys = plain_overrides(rest)
    nodes.check_keys("evaluate", riskrl.evaluate, keys, skip=1)
    report = riskrl.evaluate(folder, risk=risk, **keys)
    return report, evaluation_text(report)


def estimate(path: str, arguments: list[str]) -> Answer:
    risk, rest = with_measure(arguments, presets.preset("risk", "cvar"))
    keys = plain_overrides(rest)
    nodes.check_keys("estimate", _estimate, keys, skip=2)
    return _estimate(path, make_risk("risk", risk), **keys)


def _estimate(
    path: str,
    risk: riskrl.Risk,
    outcomes: str | None = None,
    column: str | int | None = None,
    support: Any = None,
    level: float = 0.95,
    method: str | None = None,
    decimal: str | None = None,
) -> Answer:
    from riskrl.files.outcomes import read_outcomes  # pandas loads slowly

    if outcomes not in ("costs", "rewards"):
        raise ValueError("say which way is bad: add outcomes=costs or outcomes=rewards")
    level, ends = number("level", level, "[0.5, 1)"), support and span("support", support)
    name, values = read_outcomes(path, column, decimal)
    if len(values) < 2:
        raise ValueError(f"{path} holds one outcome, and an interval needs more")
    if ends and not ends[0] <= values.min() <= values.max() <= ends[1]:
        raise ValueError(
            f"the {outcomes} run from {values.min():g} to {values.max():g}; widen support"
        )
    if outcomes == "rewards":
        values, ends = 0 - values, ends and (-ends[1], -ends[0])
    costs = torch.tensor(values)
    dependent = shows_dependence(values)
    own = scored(risk, costs, ends, level, method, dependent=dependent)
    mean = scored(riskrl.Mean(), costs, ends, level, dependent=dependent)
    negated = " (each reward negated)" * (outcomes == "rewards")
    lines = [
        f"{len(costs):,} costs{negated} from the column {name}:",
        *measure_table([own, mean], level),
    ]
    if dependent:
        lines.append(
            "Neighbouring rows depend on each other, so the intervals come from blocks of rows, "
            "and carry no guarantee."
        )
    elif not ends:
        lines.append(
            "For a guaranteed interval, give the range of all possible outcomes: support=[0,1]."
        )
    extra = {"mean": mean["risk"], "mean_interval": mean["interval"], "count": len(costs)}
    extra |= {"level": level, "column": name, "dependent": dependent}
    return {**own, **extra}, "\n".join(lines)
