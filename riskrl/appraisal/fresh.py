"""Fresh episodes for a policy and its baselines, on the same random draws."""

from collections.abc import Callable, Iterator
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

Player = Callable[[int], Episodes]


def players(problem: Problem, agents: dict[str, Agent]) -> dict[str, Player]:
    """The agents, and then the env's baselines and a random policy."""
    env = problem.env
    rules = env.source.baselines() | {"random": partial(_random, env.action_space)}
    found: dict[str, Player] = {name: partial(_play, problem, x) for name, x in agents.items()}
    return found | {name: partial(follow, problem, rule) for name, rule in rules.items()}


def paired(everyone: dict[str, Player], count: int, seed: int) -> Iterator[tuple[str, Episodes]]:
    """One at a time, so that their costs need not all be held at once."""
    for name, player in everyone.items():
        with seeded(seed, Stream.APPRAISAL):
            episodes = player(count)
        yield name, episodes


def _play(problem: Problem, agent: Agent, count: int) -> Episodes:
    with torch.random.fork_rng():  # a plan's coin must not shift the env's draws
        torch.rand(8, device=problem.device)
        contexts = agent.plan.draw(count, problem.device)
    return play(problem, agent.policy.to(problem.device), contexts, agent.plan.greedy)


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
