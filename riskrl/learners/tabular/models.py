"""Learners that plan exactly in a model of their own choosing."""

import numpy as np

from riskrl.learners.tabular.episodic import Episodic, Evidence
from riskrl.policies.policy import Policy
from riskrl.problem import Problem

_IMAGINED = 16  # the most successors that one draw of the prior spreads over


class Rodi(Episodic):
    """Plans in the best model near the counts: RODI for entropic risk, OVI-DRM for others."""

    usual_scale, least_radius = 0.04, (2.0, 2.0)  # its optimism is the mildest for a given radius

    def backup(
        self, time: int, later: np.ndarray, evidence: Evidence, rng: np.random.Generator
    ) -> np.ndarray:
        world, outcomes = self.world, self.world.ahead(later)
        moved = np.minimum(evidence.radius, 1)[..., None]
        # The worst outcomes give up their mass first. It goes to the best of all states.
        starts = np.arange(0, outcomes.size, outcomes.shape[-1]).reshape(moved.shape)
        order = outcomes.argsort(-1) + starts
        below = np.minimum(evidence.model.take(order).cumsum(-1) + moved, 1)
        weights = np.concatenate([moved, below], -1)
        weights[..., 1:] -= weights[..., :-1].copy()
        best = later[:, : world.states + world.ends].min(-1)[:, None, None]
        best = (world.low + world.discount * best)[..., None]
        return world.risk(np.concatenate([best, outcomes.take(order)], -1), weights)


class PosteriorSampling(Episodic):
    """Plans in a model drawn from a Dirichlet posterior. It has no radius, and no guarantee."""

    def __init__(
        self, problem: Problem, policy: Policy, *, pooled: bool | None = None, replicas: int = 1
    ) -> None:
        super().__init__(problem, policy, pooled=pooled, replicas=replicas)

    def backup(
        self, time: int, later: np.ndarray, evidence: Evidence, rng: np.random.Generator
    ) -> np.ndarray:
        world, states = self.world, self.world.states + self.world.ends
        picks = rng.permutation(states)[:_IMAGINED]
        imagined = world.low[..., None] + world.discount * later[:, None, None, picks]
        prior = np.full(imagined.shape, 1 / len(picks))
        weights = rng.standard_gamma(np.concatenate([evidence.counts, prior], -1)) + 1e-300
        outcomes = np.concatenate([world.ahead(later), imagined], -1)
        return world.risk(outcomes, weights / weights.sum(-1, keepdims=True))
