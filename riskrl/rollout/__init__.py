"""Env and policy in, whole episodes out.

Every episode that starts is played to its end. Taking the first to finish would favour short
episodes, and the long ones are often the tail.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from riskrl.envs.base import Rule
from riskrl.envs.gym_adapter import GymEnv
from riskrl.policies.policy import Policy, pinned
from riskrl.problem import Problem
from riskrl.rollout.records import Decide, Episodes, Player, Steps
from riskrl.rollout.slots import in_slots
from riskrl.rollout.waves import in_waves

__all__ = ["Act", "Episodes", "Steps", "collect", "follow", "play", "unroll"]

Act = Callable[[Tensor, Tensor], Tensor]  # (inputs, their episodes' numbers) -> the head's samples


def play(problem: Problem, policy: Policy, contexts: Tensor, how: bool | Act) -> Episodes:
    """One episode for each row of `contexts`. `how` is greedy or not, or a way of one's own."""
    with pinned(policy):
        return _played(problem, len(contexts), _player(policy, contexts, how))


def collect(
    problem: Problem, policy: Policy, contexts: Tensor, how: bool | Act = False
) -> tuple[Episodes, Steps]:
    """The same, with all their steps."""
    record: list[Steps] = []
    with pinned(policy):
        episodes = _played(problem, len(contexts), _player(policy, contexts, how), record)
    steps = Steps(*(torch.cat(column) for column in zip(*record, strict=True)))
    if len(steps.episode) > episodes.env_steps:  # some episodes idled after their end
        real = (steps.episode >= 0).nonzero().squeeze(1)
        steps = Steps(*(column.index_select(0, real) for column in steps))
    return episodes, steps


def unroll(problem: Problem, policy: Policy, contexts: Tensor, act: Act, noise: Tensor) -> Episodes:
    """Episodes on given [horizon + 1, n, size] noise, which gradients can flow through."""
    with pinned(policy):
        return in_waves(problem, len(contexts), _player(policy, contexts, act), None, noise)


def follow(problem: Problem, rule: Rule, count: int) -> Episodes:
    """Episodes of a policy without memory or a network."""

    def decide(time: int | Tensor, seen: Tensor, spent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return seen, seen, rule(seen, int(time))

    return _played(problem, count, lambda _: decide, together=True)


def _played(
    problem: Problem,
    count: int,
    player: Player,
    record: list[Steps] | None = None,
    together: bool = False,
) -> Episodes:
    with torch.inference_mode():
        if isinstance(problem.env, GymEnv):
            episodes = in_slots(problem, count, player, record, together)
        else:
            episodes = in_waves(problem, count, player, record, None)
    return replace(episodes, totals=episodes.totals.clone())  # they may go on to be differentiated


def _player(policy: Policy, contexts: Tensor, how: bool | Act) -> Player:
    def player(episode: Tensor) -> Decide:
        context = contexts.index_select(0, episode).unbind(1)

        def decide(
            time: int | Tensor, seen: Tensor, spent: Tensor
        ) -> tuple[Tensor, Tensor, Tensor]:
            inputs = policy.inputs(seen, time, spent, *context)
            sample = how(inputs, episode) if callable(how) else policy.choose(inputs, how)
            return inputs, sample, policy.head.action(sample)

        return decide

    return player
