"""Whole episodes as `ppo` learns from them, and their prioritised replay."""

from typing import NamedTuple

import torch
from torch import Tensor

from riskrl.data.batch import Batch
from riskrl.data.replay import ReplayBuffer, stratified
from riskrl.learners.ppo import tuning
from riskrl.policies.heads import Head

_MOST_OVERRUN = 1.5


class Episodes(NamedTuple):
    """A row a step, with episodes laid end to end."""

    obs: Tensor
    time: Tensor
    cost_so_far: Tensor  # [steps, signals], as is the cost
    cost: Tensor
    last: Tensor
    sample: Tensor
    log_prob: Tensor  # under the policy and the context that played it
    context: Tensor
    weight: Tensor  # the inverse of the episode's priority in replay
    update: Tensor  # the number of the batch that it came in

    @classmethod
    @torch.no_grad()
    def of(cls, batch: Batch, head: Head, contexts: Tensor, discount: float) -> "Episodes":
        sample, cost = batch.extras["sample"], batch.cost
        log_prob = head.log_prob_and_entropy(batch.extras["outputs"].T, sample)[0].float()
        ones = torch.ones_like(log_prob)
        steps = batch.obs, batch.time, batch.cost_so_far(discount), cost, batch.last, sample
        return cls(*steps, log_prob, contexts[batch.episode], ones, 0 * ones)

    def rows(self, picks: Tensor | slice) -> "Episodes":
        return Episodes(*(column[picks] for column in self))


def replayed(buffer: ReplayBuffer, contexts: Tensor, steps: int) -> Episodes:
    """One stored episode for each of `contexts`, or fewer if they would far exceed `steps`.
    Most are relabelled with their new context.

    Recent episodes are drawn more often. So are costly ones, which are weighted back: each pass
    then holds its share of rare disasters, and no single one jolts the networks.
    """
    stored = Episodes(*buffer.columns)
    ends = stored.last.nonzero()[:, 0]
    ends = ends[buffer.ages(ends) + stored.time[ends] < len(buffer)]  # the oldest may be partial
    lengths, newest = stored.time[ends] + 1, stored.update.max()
    age = newest - stored.update[ends]
    recency = (age + 1).rsqrt() * (age <= tuning.REPLAY_WINDOW * newest)
    # A batch of many short episodes must not crowd out later ones of a few long episodes.
    counts = age.long().bincount()
    recency = recency * (counts[0] / counts[age.long()]).clamp(max=1)
    priority = recency / stored.weight[ends]
    room = _MOST_OVERRUN * steps * priority.sum() / (priority * lengths).sum()
    contexts = contexts[: int(room) + 1]
    picks = stratified(priority, len(contexts))

    lengths = lengths[picks]
    episode = torch.repeat_interleave(lengths)
    rows = (ends[picks] + 1 - lengths.cumsum(0))[episode]
    drawn = Episodes(
        *buffer.rows((rows + torch.arange(len(rows), device=rows.device)) % len(buffer))
    )
    kept = torch.rand_like(contexts[:, :1]) < tuning.KEPT_BUDGETS
    return drawn._replace(
        context=drawn.context.where(kept[episode], contexts[episode]),
        weight=drawn.weight * (priority.sum() / recency.sum()),
    )
