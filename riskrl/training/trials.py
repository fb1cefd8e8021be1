"""Trial episodes, which serve neither for learning nor for the reported score."""

from collections.abc import Sequence

import torch
from torch import Tensor

from riskrl.collectors.source import EnvSource
from riskrl.evaluation.evaluate import play_on
from riskrl.policies.agent import Agent
from riskrl.seeding import fresh_seed


def trial(source: EnvSource, agents: Sequence[Agent], episodes: float) -> Tensor:
    """[agents, n] total costs on shared draws, from about `episodes` episodes in all."""
    seed, count = fresh_seed(), max(2, int(episodes / len(agents)))
    return torch.stack([play_on(seed, source, agent, count).costs for agent in agents])
