"""A finished run's result: its scores, who beats it, and what to be wary of."""

import contextlib
from collections.abc import Mapping
from typing import Any

from riskrl.collectors.source import EnvSource
from riskrl.envs.table import Unsolvable
from riskrl.evaluation.baselines import RANDOM, baselines_of
from riskrl.evaluation.evaluate import challenge, evaluate, play_on
from riskrl.evaluation.exact import add_exact_scores, nested_scores
from riskrl.evaluation.result import Comparison, Result, keeps
from riskrl.policies.actor import Actor
from riskrl.policies.agent import Agent
from riskrl.problem import Problem
from riskrl.seeding import fresh_seed
from riskrl.solvers.exact import nested_of_rule

# Most baselines lose by far. A short trial shows that, and only a close one gets a full trial.
_SCREENING_SHARE, _LEAST_SCREENED = 0.05, 20
_REFUTED = 0.05  # deviations of the total by which an estimate must fall short
NO_VALUE = {"risk": None, "interval": None}
_ROUNDING = 1e-6  # relative differences below this come from float32 actions


def score_run(
    problem: Problem,
    agent: Agent,
    episodes: int,
    rivals: Mapping[str, Actor] | None = None,
    batch: int = 0,
    findings: Mapping[str, Any] | None = None,
) -> tuple[dict[str, Any], Result]:
    """The entries of result.json, and the scores behind them.

    `batch` is how many episodes training played at a time, if that matters to the learner.
    """
    findings, rivals = dict(findings or {}), rivals or {}
    # A rival that ignores the limits is only screened, as the baselines are.
    screened = {name: x for name, x in rivals.items() if problem.constraints and x is not agent}
    in_full = {name: x for name, x in rivals.items() if name not in screened}
    result, source = evaluate(agent, EnvSource(problem), episodes, in_full)
    steps = source.env_steps // (1 + sum(x is not agent for x in in_full.values()))
    _screen(result, source, agent, screened | baselines_of(problem.env), steps)
    result.notes[:0] = _warnings(result, source, agent, batch)
    solvable = add_exact_scores(result, problem, agent)
    if periods := problem.env.independent:
        findings["periods"] = periods
        result.notes.append(
            f"These scores are of the training period, and their intervals count its {periods:,} "
            "separate periods. `riskrl evaluate` scores the held-out one."
        )
    estimate, outlasts = findings.pop("nested", None), source.problem.horizon > problem.horizon
    data: dict[str, Any] = result.to_json() | {"objective": problem.objective} | findings
    if problem.objective == "static":
        winners = [row["name"] for row in result.baselines if _beats(row, result)]
    else:  # the nested value becomes the `risk`
        static = {key: data[key] for key in ("risk", "interval")}
        exact = nested_scores(problem, agent, result.notes) if solvable else {}
        data |= (exact or _believed(estimate, problem, result, outlasts)) | {"static": static}
        winners = _nested_winners(problem, result, data["risk"])
    return data | {"beaten_by": winners}, result


def _screen(
    result: Result, source: EnvSource, agent: Agent, baselines: Mapping[str, Actor], steps: int
) -> None:
    """`steps` is what scoring the agent took, which bounds the work on each baseline."""
    problem, seed, most = source.problem, fresh_seed(), len(result.costs)
    few = min(most, max(_LEAST_SCREENED, int(_SCREENING_SHARE * steps / problem.horizon)))
    own = {few: play_on(seed, source, agent, few).costs}
    for name, baseline in baselines.items():
        before = source.env_steps
        row, costs = challenge(result, seed, source, own[few], name, baseline)
        count = min(most, steps * few // (source.env_steps - before))
        ahead = row["difference"] > 0 and keeps(row, result.constraints)
        if count > few and (ahead or _alone_within_limit(row, result)):
            if count not in own:
                own[count] = play_on(seed, source, agent, count).costs
            row, costs = challenge(result, seed, source, own[count], name, baseline)
        result.add(row, costs)


def _believed(estimate: Any, problem: Problem, result: Result, outlasts: bool) -> dict[str, Any]:
    """What the learner's `estimate` returns, unless fresh episodes give the value or refute it.

    If an episode `outlasts` the cut of training, the critic knows nothing of its later costs.
    """
    if result.first_steps is not None:
        return NO_VALUE | {"method": "its episodes never end"}
    if problem.risk.linear:
        return {"method": "the mean of fresh episodes"}
    if outlasts:
        return NO_VALUE | {"method": f"episodes outlast the {problem.horizon:,} steps of training"}
    if estimate is None:
        return NO_VALUE | {"method": "only the solver could give one for this learner"}
    estimated = estimate()
    # Jensen's inequality: no convex measure's nested value is below the mean.
    if estimated["interval"] and problem.risk.convex:
        least, high = result.mean["interval"][0], estimated["interval"][1]
        if high < least - _ROUNDING * abs(least) - _REFUTED * float(result.costs.std()):
            return NO_VALUE | {"method": "the critic's estimate is below the mean cost"}
    return estimated


def _alone_within_limit(row: Comparison, result: Result) -> bool:
    violated = any(limit["verdict"] == "violated" for limit in result.constraints)
    return violated and keeps(row, result.constraints)


def _beats(row: Comparison, result: Result) -> bool:
    allowed = keeps(row, result.constraints)
    better = row["interval"][0] > _ROUNDING * abs(row["risk"])
    return "cut" not in row and ((allowed and better) or _alone_within_limit(row, result))


def _nested_winners(problem: Problem, result: Result, value: float | None) -> list[str]:
    """Without a solver, a baseline's worst total stands in for its nested value, from above. A few
    episodes may miss that total, so the baseline must also be sure, or win on static risk."""
    ahead = [row["name"] for row in result.baselines if _beats(row, result)]
    if value is None:
        return ahead
    sketches = result.sketches.items()
    values = {name: costs[-1] for name, costs in sketches if name in ahead or costs[0] == costs[-1]}
    for name, rule in (problem.env.source.baselines() | {RANDOM: None}).items():
        with contextlib.suppress(Unsolvable):
            found = nested_of_rule(problem, rule)
            values[name] = found.optimum + found.error
    return [name for name, theirs in values.items() if value - theirs > _ROUNDING * abs(theirs)]


def _warnings(result: Result, source: EnvSource, agent: Agent, batch: int) -> list[str]:
    problem, risk, costs = source.problem, result.sampled, result.costs
    notes, count, worst = [], len(costs), float(costs.max())
    if risk.thin:
        notes.append(
            f"The sampled risk rests on about {risk.count:.0f} of the {count:,} episodes, too few "
            "to trust it or its interval. Raise eval_episodes."
        )
    static = problem.objective == "static"
    if static and batch and (in_tail := batch * risk.count / count) < 1:
        notes.append(
            f"The tail is too thin for the batch: of its {batch:,} episodes, {in_tail:.2g} were in "
            "the tail on average. Raise steps, or widen the tail."
        )
    if costs.min() == worst:
        steps = source.collect(agent, 2)
        idle = any(row["name"] != RANDOM and row["risk"] == worst for row in result.baselines)
        if worst == 0 or (idle and (steps.action == steps.action[0]).all()):
            notes.append(
                f"The policy has collapsed to doing nothing: every episode costs {worst + 0:.5g}. "
                "That can be the safest course; a milder measure shows what it gives up."
            )
    elif risk.error <= 1e-12 * abs(worst) and not problem.risk.linear and static:
        notes.append(
            "The tail is flat: the episodes that decide the risk all cost the same, so it is blind "
            "to how well the others did. A wider tail or mean_cvar tells such policies apart."
        )
    return notes
