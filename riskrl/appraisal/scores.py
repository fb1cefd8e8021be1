"""The table that every evaluation ends in."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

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
    measures = [risk for place, risk in enumerate(wanted) if risk not in wanted[:place]]
    table = [
        scored(risk, costs, problem.support, level) | {"measure": name}
        for risk, name in zip(measures, told_apart(list(map(str, measures))), strict=True)
    ]
    report: dict[str, Any] = {"env": str(problem.env), **table[0]}
    report |= {"mean": table[measures.index(Mean())]["risk"], "level": level}
    report |= {"episodes": len(costs), "measures": table}
    if constraint := problem.constraint:
        report["constraint"] = verdict(table[measures.index(constraint.risk)], constraint.limit)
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
