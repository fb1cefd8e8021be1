"""`riskrl solve`."""

import contextlib
import json
import sys
from typing import Any

from riskrl import recipes
from riskrl.assembly import Settings, make_env, make_risk
from riskrl.exact import solve
from riskrl.report.summary import plus_or_minus


def show(config: dict[str, Any], as_json: bool) -> None:
    recipes.check_keys("config", Settings, config)
    if config.get("constraint"):
        raise ValueError("riskrl solve takes no constraint; `riskrl train` does")
    with contextlib.redirect_stdout(sys.stderr):  # an env may print
        env, risk = make_env(config["env"]), make_risk("risk", config["risk"])
        objective = config["objective"]
        best = solve(env, risk, objective, config["discount"])
    if as_json:
        names = {"env": str(env), "measure": str(risk), "objective": objective}
        print(json.dumps({"optimum": best.optimum, "error": best.error, **names}))
    else:
        print(f"The least {objective} {risk} on {env} is {plus_or_minus(best.optimum, best.error)}")
    if best.cut_at:
        print(
            f"Note: episodes are cut at {best.cut_at:,} steps; env.max_steps changes that.",
            file=sys.stderr,
        )
