"""Env and policy in, whole episodes out.

Every episode that starts is played to its end. Taking the first to finish would favour short
episodes, and the long ones are often the tail.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from riskrl.envs.base import draw_noise
from riskrl.envs.check import check_shapes
from riskrl.policies.policy import Policy
from riskrl.problem import Problem


class Steps(NamedTuple):
    """One row for each step of each episode."""

    episode: Tensor
    time: Tensor
    inputs: Tensor  # as `Policy.inputs` makes them
    sample: Tensor  # as the head drew it
    cost: Tensor  # discounted to the episode's start
    spent: Tensor  # the discounted cost so far, this step's included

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


def play(problem: Problem, policy: Policy, contexts: Tensor, greedy: bool) -> Episodes:
    """One episode for each row of `contexts`."""
    return _waves(problem, policy, contexts, greedy, None)


def collect(
    problem: Problem, policy: Policy, contexts: Tensor, greedy: bool = False
) -> tuple[Episodes, Steps]:
    """The same, with all their steps."""
    record: list[Steps] = []
    episodes = _waves(problem, policy, contexts, greedy, record)
    return episodes, Steps(*(torch.cat(column) for column in zip(*record, strict=True)))


@torch.inference_mode()
def _waves(
    problem: Problem, policy: Policy, contexts: Tensor, greedy: bool, record: list[Steps] | None
) -> Episodes:
    env, device, horizon = problem.env, problem.device, problem.horizon
    # The env has a generator of its own, so that its draws do not depend on the policy's.
    generator = torch.Generator(device).manual_seed(int(torch.randint(2**62, (), device="cpu")))
    with torch.inference_mode(False):  # the totals may go on to be differentiated
        totals = contexts.new_zeros(len(contexts))
    observed = totals.new_zeros(())
    env_steps = cut = 0

    for episode in torch.arange(len(contexts), device=device).split(env.width):
        state = env.reset(draw_noise(env, len(episode), device, generator))
        spent, context = totals[episode], contexts[episode]
        for time in range(horizon):
            inputs = policy.inputs(env.observe(state), time, spent, context)
            sample = policy.choose(inputs, greedy)
            noise = draw_noise(env, len(episode), device, generator)
            state, cost, done = env.step(state, policy.head.action(sample), noise)
            check_shapes(env, len(episode), (state, cost, done))
            cost = cost.double() * problem.discount**time
            spent = spent + cost
            env_steps += len(episode)
            if env.branches:  # the Gymnasium adapter checks each observation itself
                observed += inputs.sum()
            if record is not None:
                record.append(
                    Steps(episode, torch.full_like(episode, time), inputs, sample, cost, spent)
                )
            if done is not None:
                totals[episode] = spent
                going = (~done).nonzero().squeeze(1)
                episode, state, spent, context = (
                    rows.index_select(0, going) for rows in (episode, state, spent, context)
                )
                if len(episode) == 0:
                    break
        totals[episode] = spent
        cut += len(episode) * problem.cuts

    if not (totals.sum() + observed).isfinite():
        fault = "observation" if totals.isfinite().all() else "cost or reward"
        raise ValueError(f"{env} returned a NaN or infinite {fault}; riskrl.check_env may help")
    return Episodes(totals, env_steps, cut)
