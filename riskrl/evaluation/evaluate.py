"""The one scorer: a policy and its baselines, on the same fresh draws."""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from riskrl.collectors.source import EnvSource
from riskrl.data.batch import Totals
from riskrl.envs.signals import MAIN
from riskrl.evaluation.bounds.estimates import difference, estimate
from riskrl.evaluation.bounds.scores import Score, joint_level, scored, verdict
from riskrl.evaluation.result import Comparison, Result, sketch
from riskrl.policies.actor import Actor
from riskrl.problem import Problem
from riskrl.risk.base import Risk
from riskrl.risk.moments import Mean
from riskrl.seeding import Stream, fresh_seed, seeded

# Times the episodes, under constraints: a narrow interval lets a policy go near its limits.
_LIMITED_TENSOR, _LIMITED_GYM = 4, 8
_GYM_STEPS, _LIMITED_GYM_STEPS = 100_000, 150_000  # before that factor
_PILOT = 4  # episodes that must end by themselves, before all are played on past the cut


def default_episodes(problem: Problem, length: float) -> int:
    """As many as take a few seconds, given their mean length."""
    if problem.env.branches:
        usual, factor = min(200_000, max(2_000, 2_000_000 / length)), _LIMITED_TENSOR
    else:
        steps = _LIMITED_GYM_STEPS if problem.constraints else _GYM_STEPS
        usual, factor = min(20_000, max(100, steps / length)), _LIMITED_GYM
    return int(usual) * (factor if problem.constraints else 1)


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
    if not problem.within_support(played.signals):
        source.problem = problem = replace(problem, bounded=False)
    if not problem.bounded:
        notes.append("Some totals lay outside the env's declared range, so nothing is guaranteed.")
    whole = not (played.cut and problem.open_ended)
    result = score_costs(problem, played.signals, level, problem.env.dependent, whole)
    for name, rival in (baselines or {}).items():  # one at a time, to save memory
        if rival is actor:
            result.add(compare(problem, played.costs, name, played.signals, level), played.costs)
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
    row = compare(problem, costs, name, played.signals, level, result.dependent)
    if uneven and played.cut:
        row["cut"] = played.cut
        row["winner"] = row["winner"].replace("baseline", "undecided")
    return row, played.costs


def score_costs(
    problem: Problem, totals: Tensor, level: float, dependent: bool = False, whole: bool = True
) -> Result:
    """Of [signals, episodes] totals. `whole` says that no limit of riskrl's own cut an episode."""
    problem, costs = problem if whole else replace(problem, bounded=False), totals[0]
    mean, own = (score(problem, x, costs, level, dependent) for x in (Mean(), problem.risk))
    limits, typical = [], not problem.env.dependent
    for bound, signal, row in zip(
        problem.constraints, problem.signals[1:], totals[1:], strict=True
    ):
        each = joint_level(level, len(problem.constraints))
        found = score(problem, bound.risk, row, each, dependent, signal)
        limits.append(verdict(found, signal, bound.limit, whole, typical))
    sampled = estimate(problem.risk, costs, dependent=dependent)
    result = Result(
        str(problem.env), own, mean, problem.signal, limits, sampled, totals, sketch(costs)
    )
    return replace(result, dependent=dependent, first_steps=None if whole else problem.horizon)


def score(
    problem: Problem, risk: Risk, costs: Tensor, level: float, dependent: bool, signal: str = ""
) -> Score:
    """Of the objective's signal, unless another is named."""
    support = problem.support if (signal or problem.signal) == MAIN else None
    inside = costs.clamp(*support) if support else costs  # takes off the rounding
    return scored(risk, inside, support, level, None, problem.env.independent, dependent)


def compare(
    problem: Problem,
    costs: Tensor,
    name: str,
    totals: Tensor,
    level: float = 0.95,
    dependent: bool = False,
) -> Comparison:
    """`totals` are the other policy's, [signals, episodes]."""
    gap = difference(problem.risk, costs, theirs := totals[0], dependent)
    low, high = gap.interval(level)
    winner = "policy" if high < 0 else "baseline" if low > 0 else "undecided"
    row = Comparison(
        name=name,
        risk=float(problem.risk(theirs)),
        mean=float(theirs.mean()),
        difference=gap.value,
        interval=[low, high],
        mean_difference=float((costs - theirs).mean()),
        winner="undecided" if gap.thin else winner,
        episodes=len(theirs),
        constraints=[
            float(x.risk(z)) for x, z in zip(problem.constraints, totals[1:], strict=True)
        ],
    )
    if problem.constraints:
        row["constraint"] = row["constraints"][0]
    return row
