"""Episodes of a tensor env: as many as fit start together, and the rest wait for the next wave."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from riskrl.envs.base import check_shapes, draw_noise
from riskrl.problem import Problem
from riskrl.rollout.records import Episodes, Player, Steps, fresh_seed, require_finite

# Steps between two looks at who has ended. On a GPU, each look waits for the device.
PATIENCE = {"cpu": 1, "cuda": 16}


def in_waves(
    problem: Problem, count: int, player: Player, record: list[Steps] | None, given: Tensor | None
) -> Episodes:
    """`given` is [horizon + 1, count, size] noise to play on, in place of fresh draws."""
    seed, generator = fresh_seed(), torch.Generator(problem.device)

    def noise(first: int, size: int, time: int, episode: Tensor) -> Tensor:
        if given is not None:
            return given[time].index_select(0, episode)
        drawn = draw_noise(problem.env, size, problem.device, generator)
        return drawn if size == len(episode) else drawn.index_select(0, episode - first)

    waves = []
    for first in range(0, count, problem.width):
        size = min(problem.width, count - first)
        generator.manual_seed(seed + first)
        waves.append(_wave(problem, first, size, player, partial(noise, first, size), record))
    totals = torch.cat([wave.totals for wave in waves])
    return Episodes(totals, sum(wave.env_steps for wave in waves), sum(wave.cut for wave in waves))


def _wave(
    problem: Problem,
    first: int,
    size: int,
    player: Player,
    noise: Callable[[int, Tensor], Tensor],
    record: list[Steps] | None,
) -> Episodes:
    env, horizon, patience = problem.env, problem.horizon, PATIENCE[problem.device.type]
    episode = torch.arange(first, first + size, device=problem.device)
    totals = torch.zeros(size, dtype=torch.float64, device=problem.device)
    state, spent, decide = env.reset(noise(0, episode)), torch.zeros_like(totals), player(episode)
    observed, env_steps, wasted = totals.new_zeros(()), 0, episode.new_zeros(())
    idle = None  # those that have ended since the last look: they repeat their last step for free
    for time in range(horizon):
        inputs, sample, action = decide(time, env.observe(state), spent)
        after, cost, done = env.step(state, action, noise(time + 1, episode))
        if time == 0 or cost.shape != episode.shape:
            check_shapes(env, len(episode), (after, cost, done))
        cost = cost.double() if problem.discount == 1 else cost.double() * problem.discount**time
        if idle is not None:
            cost, wasted = cost.masked_fill(idle, 0), wasted + idle.sum()
        spent, env_steps = spent + cost, env_steps + len(episode)
        observed += inputs.detach().sum()
        if record is not None:
            owner = episode if idle is None else episode.masked_fill(idle, -1)
            record.append(
                Steps(owner, torch.full_like(owner, time), inputs, sample, cost, spent, state)
            )
        if done is not None:
            idle = done if idle is None else idle | done
        if idle is None:
            state = after
        elif (time + 1) % patience and time + 1 < horizon:
            state = state.where(idle.unsqueeze(-1), after)
        else:
            totals[episode - first], going = spent, (~idle).nonzero().squeeze(1)
            episode, state, spent = (x.index_select(0, going) for x in (episode, after, spent))
            idle, decide = None, player(episode)
            if len(episode) == 0:
                break
    totals[episode - first] = spent
    require_finite(env, "cost or reward", totals)
    require_finite(env, "observation", observed)
    return Episodes(totals, env_steps - int(wasted), len(episode) * problem.cuts)
