"""Policy improvement against a critic of actions, and the exploration that feeds it."""

from collections.abc import Callable
from functools import partial

import torch
from gymnasium import spaces
from torch import Tensor, nn

from riskrl.learners.optim import MakeStepper
from riskrl.learners.replay.support import Support
from riskrl.policies.actor import Explorer
from riskrl.policies.policy import Policy

ActionValues = Callable[[Tensor], Tensor]  # [m, n, ...] actions for n states -> their [m, n] values

MINIBATCHES = 4  # of a round
_MOST_LISTED = 1000
LEANING, _FAVOURITE_SPREAD = 0.25, 0.7  # the share of the episodes; in a head's outputs
_LEAST_RANDOM = 0.05  # the least chance of a random discrete action
_STRIDE = 0.1  # how far a round may move a continuous head's outputs


def expected_value(logits: Tensor, values: Tensor) -> Tensor:
    """[A, n] -> [n]. Over the states that the worst case visits, its gradient is the dynamic
    policy gradient (Tamar, Chow, Ghavamzadeh and Mannor, 2015)."""
    return (logits.softmax(0) * values).sum(0)


class NoisyGreedy(Explorer):
    """Each episode has its own noise level, log-uniform, to explore both far and finely. Those
    from number `exploring` on have none."""

    least_noise = 0.05  # on a continuous action, at the start

    def __init__(
        self, policy: Policy, contexts: Tensor, discount: float, progress: float, exploring: int
    ) -> None:
        super().__init__(policy, contexts, discount)
        self.exploring = exploring
        self.progress, self.listed = progress, isinstance(policy.action_space, spaces.Discrete)

    def initial_state(self, episodes: int, device: torch.device) -> Tensor:
        least = _LEAST_RANDOM if self.listed else self.least_noise * 0.1**self.progress
        noise = (least ** torch.rand(episodes, device=device)) ** min(1, 10 * self.progress)
        noise = noise * (1 if self.listed else 0.6**self.progress)
        noise[self.exploring :] = 0
        # Half of them explore with one action throughout, and reach what dithering cannot.
        favourite = torch.randint(2 * self.policy.head.size, (episodes,), device=device)
        return torch.column_stack([super().initial_state(episodes, device), noise, favourite])

    def choose(self, outputs: Tensor, state: Tensor) -> Tensor:
        head, noise = self.policy.head, state[:, self.state_size].float()
        if not self.listed:
            return head.greedy(outputs + noise * torch.randn_like(outputs))
        other = state[:, self.state_size + 1].long()
        other = other.where(other < head.size, torch.randint_like(other, head.size))
        return other.where(torch.rand_like(noise) < noise, head.greedy(outputs)[:, 0]).unsqueeze(-1)


class Leaning(NoisyGreedy):
    """Some episodes also lean towards one continuous action, and so reach what dithering cannot."""

    least_noise = 0.15  # with less, an advantage critic would see too few actions in a state

    def initial_state(self, episodes: int, device: torch.device) -> Tensor:
        state, head = super().initial_state(episodes, device), self.policy.head
        pull = (1 - torch.rand(episodes, device=device) / LEANING).relu() * (1 - self.progress)
        pull[self.exploring :] = 0
        favourite = _FAVOURITE_SPREAD * torch.randn(episodes, head.size, device=device)
        return torch.column_stack([state, favourite, pull * head.continuous])

    def choose(self, outputs: Tensor, state: Tensor) -> Tensor:
        own = state[:, -1 - len(outputs) :].T.float()
        return super().choose(outputs.lerp(own[:-1], own[-1]), state)


class Improver(nn.Module):
    """Discrete actions are all tried. Otherwise a mirrored pair of nearby ones gives the slope."""

    def __init__(self, policy: Policy, stepper: MakeStepper, offline: bool) -> None:
        super().__init__()
        self.support = Support(policy, stepper) if offline else None
        self.network, self.head = policy.network, policy.head
        self.listed = isinstance(policy.action_space, spaces.Discrete)
        self.tried = self.head.size if self.listed else 2
        if self.tried > _MOST_LISTED:
            raise ValueError(
                f"this learner tries every action, and takes up to {_MOST_LISTED:,}, not "
                f"{self.tried:,}; use learner=ppo with objective=static"
            )
        self.states = max(128, min(512, 8192 // self.tried))  # that a round can afford to ask about
        self.optimizer = stepper(self.network.parameters())

    def action(self, outputs: Tensor) -> Tensor:
        return self.head.action(self.head.greedy(outputs))

    @torch.no_grad()
    def greedy(self, features: Tensor) -> Tensor:
        return self.action(self.network(features))

    def observe(self, features: Tensor, actions: Tensor, rate: float) -> None:
        """Offline, it keeps to the actions that it is shown."""
        if self.support:
            for rows, taken in zip(features.chunk(2), actions.chunk(2), strict=True):
                self.support.learn(rows, taken, rate)

    def improve(
        self,
        features: Tensor,
        q_values: ActionValues,
        progress: float,
        rate: float,
        width: float | None = None,
    ) -> Tensor:
        """Returns each state's value under the policy as it was. A `width` for the pairs is for
        values that rest on rare outcomes."""
        if self.support:
            q_values = partial(self.support.restricted, features, q_values)
        with torch.no_grad():
            outputs = self.network(features)
            ask = self._ask_all if self.listed else partial(self._ask_pair, width=width)
            value, aim = ask(outputs, q_values, progress)
        for rows, target in zip(
            features.chunk(MINIBATCHES), aim.chunk(MINIBATCHES, 1), strict=True
        ):
            self.optimizer.step(self._loss(self.network(rows), target).mean(), rate)
        return value

    def _ask_all(
        self, outputs: Tensor, q_values: ActionValues, progress: float
    ) -> tuple[Tensor, Tensor]:
        actions = torch.arange(self.tried, device=outputs.device).unsqueeze(-1)
        values = q_values(actions.expand_as(outputs))
        regret = values - values.amin(0)
        stake = regret.mean(0)  # states with little at stake count too
        regret = regret / (stake + 0.1 * stake.mean()).clamp(min=1e-300)
        return values.gather(0, self.action(outputs).unsqueeze(0))[0], regret.float()

    def _ask_pair(
        self, outputs: Tensor, q_values: ActionValues, progress: float, width: float | None
    ) -> tuple[Tensor, Tensor]:
        noise, rare = torch.randn_like(outputs), width is not None
        width = (width or 0.1 * 0.03**progress) if self.head.continuous else 1.0
        ahead, behind = q_values(
            torch.stack([self.action(outputs + s * noise) for s in (width, -width)])
        )
        rise = ahead - behind
        if rare:  # the few pairs that differ in a disaster are the signal, and no outliers
            rise = rise / rise.abs().mean().clamp(min=1e-300)
        else:
            rise = (rise / rise.abs().median().clamp(min=1e-300)).asinh()
        slope = noise * rise.float()
        # Far out on a squashed head's flat ends, no slope would ever lead back.
        inside = outputs.clamp(-self.head.reach, self.head.reach)
        return (ahead + behind) / 2, outputs.lerp(inside, 0.02) - _STRIDE * slope

    def _loss(self, outputs: Tensor, aim: Tensor) -> Tensor:
        if not self.listed:
            return (outputs - aim).square().sum(0) / _STRIDE
        # Cross-entropy to softmax(-Q) keeps a gradient where the policy is nearly deterministic.
        cross_entropy = -((-30 * aim).softmax(0) * outputs.log_softmax(0)).sum(0)
        return expected_value(outputs, aim) + 0.1 * cross_entropy
