"""Learners that plan exactly in a model of their own choosing."""

import numpy as np

from riskrl.learners.tabular.episodic import Episodic, Evidence
from riskrl.policies.policy import Policy
from riskrl.problem import Problem


class Rodi(Episodic):
    """Plans in the best model near the counts: RODI for entropic risk, OVI-DRM for others."""

    usual_scale, least_radius = 0.04, (2.0, 2.0)  # its optimism is the mildest for a given radius

    def backup(
        self, time: int, later: np.ndarray, evidence: Evidence, rng: np.random.Generator
    ) -> np.ndarray:
        world, outcomes = self.world, self.world.ahead(later)
        moved = np.minimum(evidence.radius, 1)[..., None]
        # The worst outcomes give up their mass first. It goes to the best of all states.
        order = outcomes.argsort(-1) + np.arange(0, outcomes.size, world.outcomes).reshape(
            moved.shape
        )
        below = np.minimum(evidence.model.take(order).cumsum(-1) + moved, 1)
        weights = np.concatenate([moved, below], -1)
        weights[..., 1:] -= weights[..., :-1].copy()
        best = later[:, : world.states + world.ends].min(-1)[:, None, None]
        best = (world.low + world.discount * best)[..., None]
        return world.apply(np.concatenate([best, outcomes.take(order)], -1), weights)


class PosteriorSampling(Episodic):
    """Plans in a model drawn from a Dirichlet posterior. It has no radius, and no guarantee."""

    def __init__(self, problem: Problem, policy: Policy, *, replicas: int = 1) -> None:
        super().__init__(problem, policy, replicas=replicas)

    def backup(
        self, time: int, later: np.ndarray, evidence: Evidence, rng: np.random.Generator
    ) -> np.ndarray:
        world, states = self.world, self.world.states + self.world.ends
        imagined = world.low[..., None] + world.discount * later[:, None, None, :states]
        prior = np.full(imagined.shape, 1 / states)
        weights = rng.standard_gamma(np.concatenate([evidence.counts, prior], -1)) + 1e-300
        outcomes = np.concatenate([world.ahead(later), imagined], -1)
        return world.apply(outcomes, weights / weights.sum(-1, keepdims=True))
