"""One policy with its critics, and the clipped update that every branch shares."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from riskrl.data.batch import Batch
from riskrl.learners.base import Candidate
from riskrl.learners.batches import centred
from riskrl.learners.critic import Critic, shortness
from riskrl.learners.expected_loss import misfit
from riskrl.learners.metrics import policy_metrics
from riskrl.learners.optim import Adam, stepper_for
from riskrl.learners.ppo import tuning
from riskrl.learners.ppo.targets import clipped_loss
from riskrl.policies.actor import Actor, Plan
from riskrl.policies.heads import Gaussian
from riskrl.policies.policy import Policy
from riskrl.problem import Problem


@dataclass(frozen=True)
class Settings:
    """The learner's keys."""

    rate: float
    epochs: int | None
    minibatches: int | None
    clip: float
    trace: float | None
    entropy: float
    novelty: float
    optimizer: Any


class Minibatch(NamedTuple):
    features: Tensor
    sample: Tensor
    log_prob: Tensor
    advantage: Tensor  # standardised and weighted
    weight: Tensor  # of the step's state and action
    state_weight: Tensor
    mean_target: Tensor  # [n, critics], as are the next two
    width_target: Tensor  # for vega times the critic's second output
    vega: Tensor


class Branch(nn.Module, ABC):
    actor_share = 1.0  # of the rate
    warm = False  # whether it starts from the mean's networks
    inherited: Tensor  # whether its policy came from elsewhere, with its inputs' scales set
    env_steps: Tensor
    length: Tensor  # of an episode, as a running mean
    size: Tensor  # the running root mean square of the advantages
    typical: Tensor  # their mean magnitude over that

    def __init__(
        self, name: str, problem: Problem, policy: Policy, settings: Settings, critics: int
    ) -> None:
        super().__init__()
        self.name, self.problem, self.settings = name, problem, settings
        self.policy = policy = copy.deepcopy(policy)
        self.critics = [Critic(policy.body, policy.encoder.size, 2) for _ in range(critics)]
        self.stored = nn.ModuleList(self.critics).to(problem.device)
        if isinstance(policy.head, Gaussian):
            policy.head.clip_actions()
        norm, beta2 = self.clipping()
        stepper = stepper_for(settings.optimizer, partial(Adam, max_norm=norm, beta2=beta2), norm)
        self.actor_optimizer = stepper(policy.parameters())
        self.critic_optimizer = stepper(self.stored.parameters())
        for key, value in (
            ("inherited", 0),
            ("env_steps", 0),
            ("length", problem.horizon),
            ("size", 0.0),
            ("typical", 1.0),
        ):
            self.register_buffer(key, torch.tensor(value, dtype=torch.float64))

    @abstractmethod
    def clipping(self) -> tuple[float, float]:
        """The gradient's largest norm, and Adam's β2."""

    @abstractmethod
    def actor(self, episodes: int) -> Actor: ...

    def entropy_weight(self, progress: float) -> float:
        return self.policy.head.entropy_weight * (1 - progress) ** 2

    def steer(self, batch: Batch, progress: float) -> Candidate | None:
        """Move any multipliers, before the update. Returns a policy that is worth keeping."""
        return None

    def update(self, batch: Batch, progress: float) -> dict[str, float]:
        """`progress` is that of this branch."""
        length = self.length.new_tensor(len(batch) / len(batch.final_obs))
        self.length.lerp_(length, tuning.LENGTH_PACE if self.env_steps else 1.0)
        batch = centred(batch, self.policy, self.problem, first=not (self.env_steps or self.warm))
        self.env_steps += len(batch)
        return self._learn(batch, progress)

    @abstractmethod
    def _learn(self, batch: Batch, progress: float) -> dict[str, float]: ...

    @abstractmethod
    def plan(self) -> Plan: ...

    @abstractmethod
    def candidate(self) -> Candidate: ...

    def _longest_trace(self) -> float:
        return 1 - shortness(float(self.length))

    def _trace(self, final: float, progress: float) -> float:
        """The λ of the advantages. It falls to `final` as the critic matures."""
        if self.settings.trace is not None:
            return self.settings.trace
        if self.inherited:
            return tuning.TRACE
        return final + (tuning.TRACE - final) * (1 - progress) ** tuning.TRACE_FADE

    def _standardised(self, advantage: Tensor, weight: Tensor) -> Tensor:
        """By a running size. A batch's own would shrink exactly those that hold a disaster."""
        share = weight / weight.sum().clamp(min=1e-30)
        advantage = advantage - (share * advantage).sum()
        pace = tuning.SCALE_PACE if self.size > 0 else 1.0
        self.size.copy_(self.size.square().lerp((share * advantage.square()).sum(), pace).sqrt())
        advantage = advantage / self.size.clamp(min=1e-300)
        self.typical.lerp_((share * advantage.abs()).sum(), pace)
        return advantage.float()

    def _sweep(self, rows: Minibatch, order: Tensor, progress: float) -> dict[str, float]:
        """One pass of minibatch steps over the rows that `order` lists."""
        policy, head, settings = self.policy, self.policy.head, self.settings
        rate = settings.rate * (1 - progress)
        actor_rate = rate * self.actor_share / head.trust
        bonus = settings.entropy * self.entropy_weight(progress)
        # On a GPU a minibatch takes as long whatever its size.
        usual = min(16, max(8, len(order) // tuning.MINIBATCH * order.is_cpu))
        parts = settings.minibatches or usual
        for picks in order.chunk(parts):
            mini = Minibatch(*(column.index_select(0, picks) for column in rows))
            outputs = policy.network(mini.features)
            log_prob, entropy = head.log_prob_and_entropy(outputs, mini.sample)
            log_ratio = (log_prob - mini.log_prob).clamp(max=10)
            loss = clipped_loss(log_ratio.exp(), mini.advantage, settings.clip * head.trust)
            earned = bonus * mini.state_weight * entropy.clamp(max=head.enough_entropy)
            loss = (loss - earned).mean()
            if isinstance(head, Gaussian):
                beyond = (outputs.abs() - head.reach).relu()
                loss = loss + tuning.BOUND_PENALTY * beyond.square().mean()
            norm = self.actor_optimizer.step(loss, actor_rate)

            misfits = []
            for i, critic in enumerate(self.critics):
                targets = mini.mean_target[:, i], mini.width_target[:, i], mini.vega[:, i]
                misfits.append((mini.weight * misfit(critic, mini.features, *targets)).mean())
            self.critic_optimizer.step(sum(misfits[1:], misfits[0]), rate)

        with torch.no_grad():
            kl = mini.weight @ (log_ratio.expm1() - log_ratio).float() / (mini.weight.sum() + 1e-30)
        metrics = {"policy/kl": kl.item(), "critic/error": self.critics[0].error.item()}
        return metrics | policy_metrics(policy, head.action(mini.sample), entropy, norm)
