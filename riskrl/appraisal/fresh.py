"""Fresh episodes for a policy and its baselines, on the same random draws."""

from collections.abc import Iterator
from functools import partial

import torch
from gymnasium import spaces
from torch import Tensor
from torch.special import ndtri

from riskrl.agent import Agent
from riskrl.envs.base import LEAST_NOISE
from riskrl.policies.heads import Gaussian
from riskrl.problem import Problem
from riskrl.rollout import Episodes, follow, play
from riskrl.seeding import Stream, seeded
from riskrl.spaces import Simplex, categories


def paired(
    problem: Problem, agents: dict[str, Agent], count: int, seed: int
) -> Iterator[tuple[str, Episodes]]:
    """The agents, the env's baselines and a random policy: one at a time, to save memory."""
    for name, agent in agents.items():
        with seeded(seed, Stream.APPRAISAL, 1):  # a plan's coin must not shift the env's draws
            contexts = agent.plan.draw(count, problem.device)
        with seeded(seed, Stream.APPRAISAL):
            episodes = play(problem, agent.policy.to(problem.device), contexts, agent.plan.greedy)
        yield name, episodes
    random = partial(_random, problem.env.action_space)
    for name, rule in (problem.env.source.baselines() | {"random": random}).items():
        with seeded(seed, Stream.APPRAISAL):
            episodes = follow(problem, rule, count)
        yield name, episodes


def _random(space: spaces.Space, seen: Tensor, time: int) -> Tensor:
    """Uniform, where the space has bounds."""
    counts = torch.tensor(categories(space), device=seen.device)
    levels = torch.rand(len(seen), len(counts), device=seen.device).clamp(min=LEAST_NOISE)
    if isinstance(space, Simplex):
        return levels.log() / levels.log().sum(1, keepdim=True)
    if isinstance(space, spaces.Box):
        head = Gaussian(space).to(seen.device)
        return head.action(levels.logit() / 2 if head.bounded else ndtri(levels))
    picks = (levels * counts).long()
    return picks if space.shape else picks[:, 0]
