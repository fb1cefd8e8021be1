"""The one scorer: a policy and its baselines, on the same fresh draws."""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from riskrl.collectors.source import EnvSource
from riskrl.data.batch import Totals
from riskrl.evaluation.bounds.estimates import difference, estimate
from riskrl.evaluation.bounds.scores import Score, scored, verdict
from riskrl.evaluation.result import Comparison, Result, sketch
from riskrl.policies.actor import Actor
from riskrl.problem import Problem
from riskrl.risk.base import Risk
from riskrl.risk.moments import Mean
from riskrl.seeding import Stream, fresh_seed, seeded

_PILOT = 4  # episodes that must end by themselves, before all are played on past the cut


def default_episodes(problem: Problem, length: float) -> int:
    """As many as take a few seconds, given their mean length."""
    if problem.env.branches:
        return int(min(200_000, max(2_000, 2_000_000 / length)))
    return int(min(20_000, max(100, 150_000 / length)))


def play_on(seed: int, source: EnvSource, actor: Actor, episodes: int) -> Totals:
    """Equal seeds and counts give any two actors the same draws of the env."""
    with seeded(seed, Stream.EVALUATION):
        return source.play(actor, episodes)


def play_out(seed: int, source: EnvSource, actor: Actor, episodes: int) -> tuple[Totals, EnvSource]:
    """Past the cut of training, if episodes end by themselves. Returns the source that served."""
    played = play_on(seed, source, actor, episodes)
    if not (played.cut and source.problem.open_ended):
        return played, source
    longer = EnvSource(source.problem.lengthened())
    if longer.problem == source.problem or play_on(seed, longer, actor, _PILOT).cut:
        return played, source
    return play_on(seed, longer, actor, episodes), longer


def evaluate(
    actor: Actor,
    source: EnvSource,
    episodes: int,
    baselines: Mapping[str, Actor] | None = None,
    level: float = 0.95,
) -> tuple[Result, EnvSource]:
    """The scores, and the source on which further episodes are comparable with them."""
    played, source = play_out(seed := fresh_seed(), source, actor, episodes)
    problem, notes = source.problem, source.problem.env.notes()
    if not problem.within_support(played.costs):
        source.problem = problem = replace(problem, bounded=False)
    if not problem.bounded:
        notes.append("Some totals lay outside the env's declared range, so nothing is guaranteed.")
    whole = not (played.cut and problem.open_ended)
    result = score_costs(problem, played.costs, level, problem.env.dependent, whole)
    for name, rival in (baselines or {}).items():  # one at a time, to save memory
        if rival is actor:
            result.add(compare(problem, played.costs, name, played.costs, level), played.costs)
        else:
            result.add(*challenge(result, seed, source, played.costs, name, rival, level))
    result.notes, result.cut_episodes = notes, played.cut
    if played.cut:
        result.notes.append(
            f"{played.cut:,} of the {episodes:,} episodes were cut at {problem.horizon:,} steps, "
            "so their later costs are missing."
            + " They seem never to end: set env.max_steps or a discount."
            * (not whole)
        )
    return result, source


def challenge(
    result: Result,
    seed: int,
    source: EnvSource,
    costs: Tensor,
    name: str,
    rival: Actor,
    level: float = 0.95,
) -> tuple[Comparison, Tensor]:
    """Against the `costs` that the seed gave. A rival must not win by being cut short."""
    problem = source.problem
    played = play_on(seed, source, rival, len(costs))
    uneven = problem.open_ended and result.first_steps is None
    if uneven and played.cut and problem.risk(played.costs) < problem.risk(costs):
        played = play_out(seed, source, rival, len(costs))[0]
    row = compare(problem, costs, name, played.costs, level, result.dependent)
    if uneven and played.cut:
        row["cut"] = played.cut
        row["winner"] = row["winner"].replace("baseline", "undecided")
    return row, played.costs


def score_costs(
    problem: Problem, costs: Tensor, level: float, dependent: bool = False, whole: bool = True
) -> Result:
    """`whole` says that no episode was cut by a limit of riskrl's own."""
    problem = problem if whole else replace(problem, bounded=False)
    mean, own, *limited = (
        score(problem, risk, costs, level, dependent) for risk in (Mean(), *problem.measures)
    )
    bound, typical = problem.constraint, not problem.env.dependent
    limit = verdict(limited[0], bound.limit, whole, typical) if bound else None
    sampled = estimate(problem.risk, costs, dependent=dependent)
    result = Result(str(problem.env), own, mean, limit, sampled, costs, sketch(costs))
    return replace(result, dependent=dependent, first_steps=None if whole else problem.horizon)


def score(problem: Problem, risk: Risk, costs: Tensor, level: float, dependent: bool) -> Score:
    support = problem.support
    inside = costs.clamp(*support) if support else costs  # takes off the rounding
    return scored(risk, inside, support, level, None, problem.env.independent, dependent)


def compare(
    problem: Problem,
    costs: Tensor,
    name: str,
    theirs: Tensor,
    level: float = 0.95,
    dependent: bool = False,
) -> Comparison:
    gap = difference(problem.risk, costs, theirs, dependent)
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
