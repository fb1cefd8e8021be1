"""A nested run's value: exact where a solver applies, and else the learner's estimate."""

from typing import Any

from riskrl.agent import Agent
from riskrl.envs.table import NotFinite, Unsolvable
from riskrl.problem import Problem
from riskrl.solvers.exact import nested


def with_nested_value(problem: Problem, agent: Agent, result: dict[str, Any]) -> dict[str, Any]:
    """Moves the scores of the total cost to `static`, and makes the nested value the `risk`."""
    static = {key: result[key] for key in ("risk", "interval")}
    found = result.pop("nested", {})
    try:
        reached, best = nested(problem, agent), nested(problem, None)
        value, error = reached.optimum, reached.error
        found = {
            "risk": value,
            "interval": [value - error, value + error],
            "method": "computed by the solver",
            "optimum": best.optimum,
            "optimum_error": best.error,
            "gap": value - best.optimum,
        }
    except NotFinite:
        pass
    except Unsolvable as reason:
        result["notes"].append(f"No gap to the optimum is shown: {reason}.")
    return result | found | {"static": static}
