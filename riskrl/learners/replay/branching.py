"""A nested-risk critic for envs that can restart from a state."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from riskrl.data.replay import ReplayBuffer, Transitions
from riskrl.envs.base import Outcomes, draw_noise
from riskrl.evaluation.final import NO_VALUE
from riskrl.learners.critic import Critic
from riskrl.learners.optim import MakeStepper
from riskrl.learners.replay.improvement import MINIBATCHES, Improver
from riskrl.learners.replay.markov import MarkovCritic
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.influence import gradients

_MOST_DRAWS, _MOST_AUDITED = 8192, 2**18  # of one state and action
_RECORD, _RECORD_FADE = 1.5, 0.995  # the factor by which an outlier must beat the last; per round
_SPREAD_ERROR, _PREMIUM_ERROR = 0.25, 0.2  # allowed, of the outcomes' spread and of risk less mean
_PATHS, _PATH_STEPS = (32, 1000), (2_000_000, 30_000_000)  # of the estimate: usual, and most
_LEAST_DECIDING = 4  # draws that the risk of one step must rest on
_RARE_WIDTH = 0.3  # of a pair of actions that is to differ in how many rare outcomes it meets


class Branching(MarkovCritic):
    """Applies the measure to many outcomes of each action. Rival actions share their draws."""

    method = "the critic's estimate, corrected along fresh worst-case paths"
    exploring, most_rows = 1 / 40, 50_000
    draws: Tensor  # of one state and action
    record: Tensor  # how far the last audited outcome lay from its fellows

    def __init__(self, problem: Problem, policy: Policy, stepper: MakeStepper) -> None:
        super().__init__(problem, policy)
        self.critic = Critic(policy.body, policy.encoder.size).to(problem.device)
        self.optimizer = stepper(self.critic.parameters())
        wanted = max(4 / self.tail_share, 8 * min(problem.env.noise_size + 1, 4))
        self.usual = min(1024, 1 << (round(wanted) - 1).bit_length())
        self.register_buffer("draws", torch.tensor(self.usual))
        self.register_buffer("record", torch.zeros((), dtype=torch.float64))

    def default_steps(self) -> int:
        return 25_000_000

    def round_steps(self, steps: int) -> float:
        return min(16_000, max(1000, steps / 1000))

    @torch.no_grad()
    def values(self, features: Tensor, actor: Improver | None = None) -> Tensor:
        return self.critic.values(features)

    def learn(
        self, buffer: ReplayBuffer, actor: Improver, progress: float, rate: float, size: float
    ) -> int:
        env, probe = self.problem.env, Transitions(*buffer.sample(1))
        width = env.branch(probe.state, probe.action.unsqueeze(0), int(self.draws)).chance.numel()
        count = max(8, int(size) // (width * actor.tried))
        steps = Transitions(*buffer.sample(8 * count))
        features = self.features(steps.obs, steps.time)
        # The worst case visits states that episodes seldom do, so a quarter are the oddest drawn.
        oddness = features[:, : len(self._policy[0].encoder.numeric)].square().sum(1)
        picks = torch.arange(count, device=oddness.device)
        picks[::4] = oddness.topk(len(picks[::4])).indices
        features = features[picks]
        q_values = partial(self._q_values, steps.state[picks], steps.time[picks])
        self._audited = 0
        pair = _RARE_WIDTH if self.draws > self.usual else None
        value = actor.improve(features, q_values, progress, rate, pair)
        with torch.no_grad():
            target = self.critic.follow(value, value - self.critic.values(features))
        for rows, aim in zip(features.chunk(MINIBATCHES), target.chunk(MINIBATCHES), strict=True):
            # Far states have large values, whose squared errors would drown all others.
            self.optimizer.step(smooth_l1_loss(self.critic(rows), aim, beta=0.02), rate / 3)
        return len(target) * width * actor.tried + self._audited

    @torch.no_grad()
    def estimate(self, actor: Improver, length: float) -> dict[str, Any]:
        """Adds up the critic's Bellman errors along paths drawn as the measure weighs outcomes.

        That cancels the critic's error to first order.
        """
        problem, env, risk = self.problem, self.problem.env, self.problem.risk
        affordable = 1 << int(_PATH_STEPS[1] / _PATHS[0] / length).bit_length() - 1
        draws = max(4, min(max(256, 4 * int(self.draws)), affordable))
        paths = max(_PATHS[0], min(_PATHS[1], int(_PATH_STEPS[0] / draws / length), problem.width))
        state = env.reset(draw_noise(env, paths, problem.device))
        time = torch.zeros(paths, dtype=torch.long, device=problem.device)
        first = self.values(self._features_of(state, time))
        total, weight, bias, size = first.clone(), torch.ones_like(first), 0.0, 0.0
        for _ in range(problem.lengthened().horizon):
            features = self._features_of(state, time)
            branches, costs = self._backup(state, time, actor.greedy(features)[None], draws)
            value = risk(costs, branches.chance)
            total += weight * (value - self.values(features))
            size += float((weight * (branches.cost - self.offset.step).abs().mean(1)).mean())
            worst_case = gradients(risk, costs, branches.chance)[0].clamp(min=0)
            if costs.shape[1] == draws:  # they were drawn, not listed
                if (weight * worst_case.square().sum(1) > 1 / _LEAST_DECIDING).any():
                    return NO_VALUE | {"method": "it rests on outcomes too rare to be drawn"}
                # A sample's risk is biased, and that of a quarter of it more so (the jackknife).
                bias += float((weight * (value - risk(costs.view(paths, 4, -1)).mean(1))).mean())
            picked = torch.arange(paths, device=costs.device), worst_case.multinomial(1)[:, 0]
            if branches.done is not None:
                weight = weight * ~branches.done[picked]
            weight, time = weight * problem.discount, time + 1
            state = branches.state[picked].where(weight.unsqueeze(-1) > 0, state)
            if not weight.any():
                break
        return self._reported(first, total, abs(bias), size)

    def _features_of(self, state: Tensor, time: Tensor) -> Tensor:
        return self.features(self.problem.env.observe(state), time)

    def _q_values(self, state: Tensor, time: Tensor, actions: Tensor) -> Tensor:
        branches, costs = self._backup(state, time, actions, draws := int(self.draws))
        self.record.mul_(_RECORD_FADE)
        outlier, row = (costs - costs.mean(1, keepdim=True)).abs().amax(1).max(0)
        if costs.shape[1] == draws and outlier > _RECORD * self.record:
            self.record.copy_(outlier)
            place = row.view(1) % len(state)
            self._audit(state[place], time[place], actions.flatten(0, 1)[row][None, None], outlier)
        return self.problem.risk(costs, branches.chance).view(len(actions), -1)

    def _audit(self, state: Tensor, time: Tensor, action: Tensor, outlier: Tensor) -> None:
        """Draws one state and action's outcomes many times over, and doubles `draws` until the
        risk of so few is near that of all. With too few, most samples miss a rare disaster."""
        risk, count = self.problem.risk, 16 * int(self.draws)
        while count <= _MOST_AUDITED:
            costs = self._backup(state, time, action, count)[1][0]
            if len(costs) != count:
                return
            self._audited += count
            whole, apart = risk(costs), (costs - costs.mean()).abs()
            allowed = _SPREAD_ERROR * apart.mean() + _PREMIUM_ERROR * (whole - costs.mean()).abs()
            allowed = allowed + 0.01 * self.critic.scale
            while self.draws < min(count // 4, _MOST_DRAWS):
                if (risk(costs.view(-1, int(self.draws))) - whole).abs().mean() <= allowed:
                    break
                self.draws *= 2
            if apart.max() > outlier / 2 and self.draws < count // 4:
                return
            count *= 4

    def _backup(
        self, state: Tensor, time: Tensor, actions: Tensor, draws: int
    ) -> tuple[Outcomes, Tensor]:
        """The outcomes of [m, n] actions, and their [m * n, K] cost + discount V(s')."""
        problem, branches = self.problem, self.problem.env.branch(state, actions, draws)
        branches = branches._replace(
            cost=problem.env.costs_of(problem.signals, branches.cost)[..., 0]
        )
        if not branches.cost.sum().isfinite():
            raise ValueError(f"{problem.env} returned a NaN or infinite cost")
        time = (time + 1).repeat(len(actions)).unsqueeze(-1).expand_as(branches.cost)
        later = self.values(self._features_of(branches.state.flatten(0, 1), time.flatten()))
        not_done = (time < problem.horizon) | problem.endless
        if branches.done is not None:
            not_done = not_done & ~branches.done
        cost = self.offset.removed(branches.cost, time - 1, ~not_done, problem.discount)
        return branches, cost + problem.discount * later.view_as(time).where(not_done, 0)
