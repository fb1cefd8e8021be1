"""The table that every evaluation ends in."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

from riskrl import recipes
from riskrl.bounds.scores import scored, verdict
from riskrl.evaluation import difference
from riskrl.problem import Problem
from riskrl.risk.base import Risk, told_apart
from riskrl.risk.distortion import CVaR, VaR
from riskrl.risk.moments import Mean, MeanSemideviation


def tabulate(
    problem: Problem,
    costs: Tensor,
    rivals: Iterable[tuple[str, Tensor]],
    risks: list[Risk],
    level: float,
) -> dict[str, Any]:
    """`rivals` hold the baselines' costs on the same draws. The first measure is the objective."""
    usual = [Mean(), CVaR(0.05), VaR(0.05), MeanSemideviation()]
    limited = [problem.constraint.risk] if problem.constraint else []
    wanted = [problem.risk, Mean(), *limited, *(risks or usual)]
    measures = {_key(risk): risk for risk in wanted}
    names = told_apart(list(map(str, measures.values())))
    table = {
        key: scored(risk, costs, problem.support, level) | {"measure": name}
        for (key, risk), name in zip(measures.items(), names, strict=True)
    }
    own, mean = table[_key(problem.risk)], table[_key(Mean())]
    report: dict[str, Any] = {"env": str(problem.env), **own, "mean": mean["risk"]}
    report |= {"level": level, "episodes": len(costs), "measures": list(table.values())}
    if constraint := problem.constraint:
        report["constraint"] = verdict(table[_key(constraint.risk)], constraint.limit)
    report["baselines"] = []
    for name, theirs in rivals:
        gap = difference(problem.risk, costs, theirs)
        low, high = gap.interval(level)
        winner = "policy" if high < 0 else "baseline" if low > 0 else "undecided"
        row = {"name": name, "risk": float(problem.risk(theirs)), "mean": float(theirs.mean())}
        row |= {"difference": gap.value, "interval": [low, high]}
        row["winner"] = "undecided" if gap.thin else winner
        if constraint:
            row["constraint"] = float(constraint.risk(theirs))
        report["baselines"].append(row)
    return report


def _key(risk: Risk) -> object:
    """The same for two measures only if they are known to be the same."""
    recipe = str(recipes.describe(risk))
    return id(risk) if "_unnamed_" in recipe else recipe
