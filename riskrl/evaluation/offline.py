"""The result of a run that had only a log: the logging policy's scores, and an estimate."""

from typing import Any

from riskrl.evaluation.evaluate import score_costs
from riskrl.evaluation.result import Result
from riskrl.problem import Problem

_SCORED = "risk", "interval", "mean", "mean_interval", "constraints"


def score_log(
    problem: Problem, risks: list[float], mean: float | None
) -> tuple[dict[str, Any], Result]:
    """As `score_run`. `risks` are the learner's estimates, one for each of the measures."""
    assert problem.log
    batch = problem.log.batch
    result = score_costs(problem, batch.totals(problem.discount), 0.95)
    if cut := int(batch.truncated.sum()):
        result.cut_episodes = cut
        result.notes.append(f"{cut:,} logged episodes break off, so their later costs are missing.")
    data = result.to_json()
    limits = [
        limit | {"risk": risk, "interval": None, "guaranteed": False, "verdict": "undecided"}
        for limit, risk in zip(data["constraints"], risks[1:], strict=True)
    ]
    return data | {
        "objective": problem.objective,
        "logged": {key: data[key] for key in _SCORED},
        "method": "an off-policy estimate by the critic",
        **dict(zip(_SCORED, (risks[0], None, mean, None, limits), strict=True)),
        **({"constraint": limits[0]} if limits else {}),
        "guaranteed": False,
        "beaten_by": [],
    }, result
