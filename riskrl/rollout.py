"""Env and policy in, whole episodes out.

Every episode that starts is played to its end. Taking the first to finish would favour short
episodes, and the long ones are often the tail.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from riskrl.envs.base import Rule, check_shapes, draw_noise
from riskrl.policies.policy import Policy
from riskrl.problem import Problem

Act = Callable[[Tensor, Tensor], Tensor]  # (inputs, their episodes' numbers) -> the head's samples
# (episodes, time, observations, costs so far) -> (inputs, samples, actions)
_Decide = Callable[[Tensor, int, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]


class Steps(NamedTuple):
    """One row for each step of each episode."""

    episode: Tensor
    time: Tensor
    inputs: Tensor  # as `Policy.inputs` makes them
    sample: Tensor  # as the head drew it
    cost: Tensor  # discounted to the episode's start
    spent: Tensor  # the discounted cost so far, this step's included
    state: Tensor  # the env's, before the step

    def last_rows(self) -> Tensor:
        """The row of each episode's last step."""
        rows = torch.arange(len(self.episode), device=self.episode.device)
        ends = rows.new_zeros(int(self.episode.max()) + 1)
        return ends.scatter_reduce_(0, self.episode, rows, "amax")


@dataclass(frozen=True)
class Episodes:
    totals: Tensor  # [n] discounted total costs, in float64
    env_steps: int
    cut: int  # how many were still going when a limit that is not the task's own stopped them


@torch.inference_mode()
def play(problem: Problem, policy: Policy, contexts: Tensor, how: bool | Act) -> Episodes:
    """One episode for each row of `contexts`. `how` is greedy or not, or a way of one's own."""
    return _waves(problem, len(contexts), _decider(policy, contexts, how))


def collect(
    problem: Problem, policy: Policy, contexts: Tensor, how: bool | Act = False
) -> tuple[Episodes, Steps]:
    """The same, with all their steps."""
    record: list[Steps] = []
    with torch.inference_mode():
        episodes = _waves(problem, len(contexts), _decider(policy, contexts, how), record)
    return episodes, Steps(*(torch.cat(column) for column in zip(*record, strict=True)))


def unroll(problem: Problem, policy: Policy, contexts: Tensor, act: Act, noise: Tensor) -> Episodes:
    """Episodes on given [horizon + 1, n, size] noise, which gradients can flow through."""
    return _waves(problem, len(contexts), _decider(policy, contexts, act), given=noise)


@torch.inference_mode()
def follow(problem: Problem, rule: Rule, count: int) -> Episodes:
    """Episodes of a policy without memory or a network."""
    return _waves(problem, count, lambda _, time, seen, spent: (seen, seen, rule(seen, time)))


def _decider(policy: Policy, contexts: Tensor, how: bool | Act) -> _Decide:
    def decide(
        episode: Tensor, time: int, seen: Tensor, spent: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        inputs = policy.inputs(seen, time, spent, contexts.index_select(0, episode))
        sample = how(inputs, episode) if callable(how) else policy.choose(inputs, how)
        return inputs, sample, policy.head.action(sample)

    return decide


def _waves(
    problem: Problem,
    count: int,
    decide: _Decide,
    record: list[Steps] | None = None,
    given: Tensor | None = None,
) -> Episodes:
    env, device, horizon = problem.env, problem.device, problem.horizon
    # An episode's draws depend neither on the policy nor on when the others end.
    seed, generator = int(torch.randint(2**62, (), device="cpu")), torch.Generator(device)
    with torch.inference_mode(False):  # the totals may go on to be differentiated
        totals = torch.zeros(count, dtype=torch.float64, device=device)
    observed = totals.new_zeros(())
    env_steps = cut = 0

    for first in range(0, count, env.width):
        size = min(env.width, count - first)
        episode = torch.arange(first, first + size, device=device)
        generator.manual_seed(seed + first)

        def draw(time: int, episode: Tensor, first: int = first, size: int = size) -> Tensor:
            if given is not None:
                return given[time].index_select(0, episode)
            if time > 0 and not env.branches:  # its copies hold their own generators
                return episode
            noise = draw_noise(env, size, device, generator)
            return noise if size == len(episode) else noise.index_select(0, episode - first)

        state, spent = env.reset(draw(0, episode)), totals.new_zeros(size)
        for time in range(horizon):
            inputs, sample, action = decide(episode, time, env.observe(state), spent)
            before = state
            state, cost, done = env.step(state, action, draw(time + 1, episode))
            if time == 0 or cost.shape != episode.shape:
                check_shapes(env, len(episode), (state, cost, done))
            cost = (
                cost.double() if problem.discount == 1 else cost.double() * problem.discount**time
            )
            spent = spent + cost
            env_steps += len(episode)
            if env.branches:  # the Gymnasium adapter checks each observation itself
                observed += inputs.detach().sum()
            if record is not None:
                times = torch.full_like(episode, time)
                record.append(Steps(episode, times, inputs, sample, cost, spent, before))
            if done is not None:
                totals[episode] = spent
                going = (~done).nonzero().squeeze(1)
                episode, state, spent = (x.index_select(0, going) for x in (episode, state, spent))
                if len(episode) == 0:
                    break
        totals[episode] = spent
        cut += len(episode) * problem.cuts

    if not (totals.sum() + observed).isfinite():
        fault = "observation" if totals.isfinite().all() else "cost or reward"
        raise ValueError(f"{env} returned a NaN or infinite {fault}; riskrl.check_env may help")
    return Episodes(totals, env_steps, cut)
