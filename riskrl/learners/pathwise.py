"""The gradient of a static risk through a differentiable env."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from riskrl.checks import number, whole
from riskrl.collectors.source import EnvSource
from riskrl.envs.base import draw_noise
from riskrl.evaluation.bounds.estimates import estimate
from riskrl.learners.base import SimulatorLearner, Update
from riskrl.learners.batches import unbudgeted_inputs
from riskrl.learners.metrics import action_metrics
from riskrl.learners.optim import Adam, stepper_for
from riskrl.objectives.multiplier import Multiplier
from riskrl.policies.actor import Plan, PolicyActor
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.risk.influence import gradients, influence

_IN_TAIL = 100
_GAINS = 2.0, 0.1  # of a multiplier: proportional and integral, for a violation of one unit
_RECHECK = 15  # updates
_LONGEST = 50_000  # steps of an episode: each adds tens of kilobytes to the graph
_MOST_STEPS = 1_000_000  # held in one graph; four times that on a GPU


class _Recording(PolicyActor):
    """Greedy, and keeps the outputs of the steps that gradients flow through."""

    def __init__(self, policy: Policy, discount: float) -> None:
        super().__init__(policy, Plan(), discount)
        self.outputs: list[Tensor] = []

    def choose(self, outputs: Tensor, state: Tensor) -> Tensor:
        self.outputs += [outputs] * outputs.requires_grad
        return super().choose(outputs, state)


class Pathwise(SimulatorLearner):
    """Back-propagates the risk through whole episodes. The default for a differentiable env.

    The run is spread over about `updates` batches. A `constant` policy ignores what it sees.
    """

    constrained = batched = True
    needs = ("a differentiable env",)
    units: Tensor  # the size of each measure's influence in the first batch

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        *,
        rate: float = 0.01,
        updates: int = 300,
        constant: bool = False,
        optimizer: Any = None,
    ) -> None:
        super().__init__(problem, policy)
        if problem.horizon > _LONGEST:
            raise ValueError(
                f"pathwise holds episodes of up to {_LONGEST:,} steps, and {problem.env} has "
                f"{problem.horizon:,}; use learner=ppo"
            )
        self.rate = number("learner.rate", rate, "(0, inf)")
        self.updates, self.constant = whole("learner.updates", updates), constant
        self.most_steps = _MOST_STEPS * min(problem.scale, 4)
        policy.encoder.flatten_waves()
        self.optimizer = stepper_for(optimizer, Adam)(policy.network.parameters())
        self.multiplier = Multiplier(problem, _GAINS) if problem.constraints else None
        self.register_buffer("units", torch.zeros(len(problem.measures), dtype=torch.float64))

    def default_steps(self) -> int:
        horizon = self.problem.horizon
        episodes = max(min(40_000 / horizon, 10_000), _IN_TAIL / min(self.problem.tail_shares))
        return self.updates * int(min(episodes * horizon * self.problem.scale, self.most_steps / 2))

    def simulate(self, source: EnvSource, progress: float) -> Update:
        problem, policy, steps = self.problem, self.policy, self.steps
        # A short run does better with fewer batches than with ones that hardly show the tail.
        enough = min(_IN_TAIL / min(problem.tail_shares), steps / 40 / problem.horizon)
        wanted = max(steps / self.updates / problem.horizon, enough)
        room = min(self.steps_left(progress), self.most_steps) / problem.horizon + 1
        count = max(2, int(min(wanted, room)))
        settled = progress >= 0.05
        # Later, a few episodes now and then look for an input that has only just begun to vary.
        if not self.constant and (not settled or int(progress * self.updates) % _RECHECK == 0):
            actor = PolicyActor(policy, Plan(greedy=progress > 0), problem.discount)
            batch = source.collect(actor, min(count, 256))
            policy.encoder.fit(unbudgeted_inputs(batch, policy, problem), settled)

        noise = draw_noise(problem.env, (problem.horizon + 1) * count, problem.device)
        noise = noise.view(problem.horizon + 1, count, -1)
        recording = _Recording(policy, problem.discount)

        # Where only the tail has a gradient, find it first and replay it alone.
        sparse = max(problem.tail_shares) < 0.4
        with torch.set_grad_enabled(not sparse):
            played = source.unroll(recording, noise)
        totals = played.signals
        by_cost = self._slopes(totals.detach())
        if sparse:
            rows = by_cost.any(0).index_fill_(0, by_cost[0].argmax(), True).nonzero()[:, 0]
            totals, by_cost = source.unroll(recording, noise[:, rows]).signals, by_cost[:, rows]
        if not totals.requires_grad:
            raise ValueError(f"no gradient reaches the actions of {problem.env}; use learner=ppo")
        rate = self.rate * min(1, 0.2 + 20 * progress) * (1 - progress)
        outputs = torch.cat(recording.outputs, 1)
        # An early rush to a corner of a squashed head would leave no gradient to come back by.
        caution = 0.02 * max(0, 1 - progress / 0.6) ** 2 * (policy.head.reach < math.inf)
        loss = by_cost.flatten() @ totals.flatten() + caution * outputs.square().mean()
        norm = self.optimizer.step(loss, rate)

        metrics = {"policy/gradient_norm": norm.item()}
        metrics |= action_metrics(policy, policy.head.action(policy.head.greedy(outputs.detach())))
        metrics |= self.multiplier.metrics() if self.multiplier else {}
        return Update(replace(played, signals=played.signals.detach()), played.env_steps, metrics)

    def _slopes(self, totals: Tensor) -> Tensor:
        """The gradient in [signals, n] totals of what this batch descends: the Lagrangian."""
        risks = [risk.smoothed(totals.shape[1]) for risk in self.problem.measures]
        if not self.units.all():
            sizes = torch.stack(
                [influence(*x).abs().mean() for x in zip(risks, totals, strict=True)]
            )
            self.units.copy_(sizes.where(sizes > 0, totals.abs().mean(1) + 1e-9))
        weights = totals.new_ones(1)
        if multiplier := self.multiplier:
            pairs = zip(self.problem.constraints, totals[1:], strict=True)
            found = [(estimate(x.risk, row), x.limit) for x, row in pairs]
            # Clear of a limit by a batch's standard error, which fresh episodes can confirm.
            violation = totals.new_tensor([x.value + x.error - limit for x, limit in found])
            multiplier.fit(totals)
            multiplier.observe(violation, self.units[1:])
            weights = multiplier.weights(multiplier.levels)
        slopes = [
            gradients(weight / float(self.units[0]) * risk, row)[0]
            for weight, risk, row in zip(weights.tolist(), risks, totals, strict=True)
        ]
        return torch.stack(slopes)
