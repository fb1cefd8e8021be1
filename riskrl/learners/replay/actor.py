"""An actor that asks a critic about a few actions in each state, and moves to the better ones."""

from collections.abc import Callable

import torch
from gymnasium import spaces
from torch import Tensor, nn

from riskrl.learners.soap import Soap
from riskrl.policies.policy import Policy
from riskrl.rollout import Act

Judge = Callable[[Tensor], Tensor]  # [m, n, ...] actions for n states -> their [m, n] values

MINIBATCHES = 4  # of a round
_STRIDE = 0.1  # how far a round may move a continuous head's outputs


def expected_value(logits: Tensor, values: Tensor) -> Tensor:
    """[A, n] -> [n]. Over the states that the worst case visits, its gradient is the dynamic
    policy gradient (Tamar, Chow, Ghavamzadeh and Mannor, 2015)."""
    return (logits.softmax(0) * values).sum(0)


class Actor(nn.Module):
    """Discrete actions are all tried. Otherwise a mirrored pair of nearby ones gives the slope."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network, self.head = policy.network, policy.head
        self.listed = isinstance(policy.action_space, spaces.Discrete)
        self.tried = self.head.size if self.listed else 2
        self.optimiser = Soap(self.network.parameters())

    def action(self, outputs: Tensor) -> Tensor:
        return self.head.action(self.head.greedy(outputs))

    @torch.no_grad()
    def greedy(self, features: Tensor) -> Tensor:
        return self.action(self.network(features))

    def explorer(self, policy: Policy, count: int, progress: float) -> Act:
        """Episodes stray by every order of magnitude, to see both far and finely."""
        device = self.network.bias.device
        least = 0.05 if self.listed else 0.05 * 0.1**progress
        level = (least ** torch.rand(count, device=device)) ** min(1, 10 * progress)
        level = level * (1 if self.listed else 0.6**progress)
        # Half of them stray to one action throughout, which reaches places that dithering cannot.
        habit = torch.randint(2 * self.head.size, (count,), device=device)

        def act(inputs: Tensor, episode: Tensor) -> Tensor:
            outputs, stray = policy(inputs), level[episode]
            if not self.listed:
                return self.head.greedy(outputs + stray * torch.randn_like(outputs))
            other = habit[episode]
            other = other.where(other < self.head.size, torch.randint_like(other, self.head.size))
            chosen = self.head.greedy(outputs)[:, 0]
            return other.where(torch.rand_like(stray) < stray, chosen).unsqueeze(-1)

        return act

    def improve(self, features: Tensor, judge: Judge, progress: float, rate: float) -> Tensor:
        """Returns each state's value under the policy as it was."""
        with torch.no_grad():
            outputs = self.network(features)
            ask = self._ask_all if self.listed else self._ask_pair
            value, aim = ask(outputs, judge, progress)
        for rows, target in zip(
            features.chunk(MINIBATCHES), aim.chunk(MINIBATCHES, 1), strict=True
        ):
            self.optimiser.descend(self._loss(self.network(rows), target).mean(), rate)
        return value

    def _ask_all(self, outputs: Tensor, judge: Judge, progress: float) -> tuple[Tensor, Tensor]:
        actions = torch.arange(self.tried, device=outputs.device).unsqueeze(-1)
        values = judge(actions.expand_as(outputs))
        regret = values - values.amin(0)
        stake = regret.mean(0)  # so that states with little at stake are still heard
        regret = regret / (stake + 0.1 * stake.mean()).clamp(min=1e-300)
        return values.gather(0, self.action(outputs).unsqueeze(0))[0], regret.float()

    def _ask_pair(self, outputs: Tensor, judge: Judge, progress: float) -> tuple[Tensor, Tensor]:
        noise = torch.randn_like(outputs)
        width = 0.1 * 0.03**progress if self.head.continuous else 1.0
        ahead, behind = judge(
            torch.stack([self.action(outputs + s * noise) for s in (width, -width)])
        )
        rise = ahead - behind
        slope = noise * (rise / rise.abs().median().clamp(min=1e-300)).asinh().float()
        # Far out on a squashed head's flat ends, no slope would ever lead back.
        inside = outputs.clamp(-self.head.reach, self.head.reach)
        return (ahead + behind) / 2, outputs.lerp(inside, 0.02) - _STRIDE * slope

    def _loss(self, outputs: Tensor, aim: Tensor) -> Tensor:
        if not self.listed:
            return (outputs - aim).square().sum(0) / _STRIDE
        # The second term keeps a sure policy from going deaf when the critic changes its mind.
        doubt = -((-30 * aim).softmax(0) * outputs.log_softmax(0)).sum(0)
        return expected_value(outputs, aim) + 0.1 * doubt
