"""The one scorer: a policy and its baselines, on the same fresh draws."""

from collections.abc import Mapping

from torch import Tensor

from riskrl.collectors.source import EnvSource
from riskrl.data.batch import Totals
from riskrl.evaluation.bounds.estimates import difference, estimate
from riskrl.evaluation.bounds.scores import scored, verdict
from riskrl.evaluation.result import Comparison, Result, sketch
from riskrl.policies.actor import Actor
from riskrl.problem import Problem
from riskrl.risk.moments import Mean
from riskrl.seeding import Stream, fresh_seed, seeded


def default_episodes(problem: Problem, length: float) -> int:
    """As many as take a few seconds, given their mean length."""
    if problem.env.branches:
        return int(min(200_000, max(2_000, 2_000_000 / length)))
    return int(min(20_000, max(100, 150_000 / length)))


def play_on(seed: int, source: EnvSource, actor: Actor, episodes: int) -> Totals:
    """Equal seeds and counts give any two actors the same draws of the env."""
    with seeded(seed, Stream.EVALUATION):
        return source.play(actor, episodes)


def evaluate(
    actor: Actor,
    source: EnvSource,
    episodes: int,
    baselines: Mapping[str, Actor] | None = None,
    level: float = 0.95,
) -> Result:
    problem, seed = source.problem, fresh_seed()
    played = play_on(seed, source, actor, episodes)
    result = score_costs(problem, played.costs, level, problem.env.independent)
    for name, rival in (baselines or {}).items():  # one at a time, to save memory
        theirs = (played if rival is actor else play_on(seed, source, rival, episodes)).costs
        result.baselines.append(compare(problem, played.costs, name, theirs, level))
        result.sketches[name] = sketch(theirs)
    if played.cut:
        result.cut_episodes = played.cut
        result.notes.append(
            f"{played.cut:,} of the {episodes:,} episodes were cut at {problem.horizon:,} steps, "
            "so their later costs are missing. See env.max_steps."
        )
    return result


def score_costs(
    problem: Problem, costs: Tensor, level: float, independent: int | None = None
) -> Result:
    """`independent` counts the observations behind `costs`, if they are resampled from fewer."""
    mean, score, *limited = (
        scored(risk, costs, problem.support, level, independent=independent)
        for risk in (Mean(), *problem.measures)
    )
    constraint = verdict(limited[0], problem.constraint.limit) if problem.constraint else None
    sampled = estimate(problem.risk, costs)
    return Result(str(problem.env), score, mean, constraint, sampled, costs, sketch(costs))


def compare(
    problem: Problem, costs: Tensor, name: str, theirs: Tensor, level: float = 0.95
) -> Comparison:
    gap = difference(problem.risk, costs, theirs)
    low, high = gap.interval(level)
    winner = "policy" if high < 0 else "baseline" if low > 0 else "undecided"
    row = Comparison(
        name=name,
        risk=float(problem.risk(theirs)),
        mean=float(theirs.mean()),
        difference=gap.value,
        interval=[low, high],
        winner="undecided" if gap.thin else winner,
        episodes=len(theirs),
    )
    if problem.constraint:
        row["constraint"] = float(problem.constraint.risk(theirs))
    return row
