"""A coherent measure given by its dual set (Tamar, Chow, Ghavamzadeh and Mannor, 2015)."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from riskrl.risk.base import AXIOMS, Risk
from riskrl.risk.distribution import expectation

Constraints = Callable[[Any, Any], Sequence[Any]]

_MOST_OUTCOMES = 2000  # a larger sample is pooled by rank
# The solver calls an answer inaccurate if it meets only these wider tolerances.
_REDUCED = dict.fromkeys(("reduced_tol_gap_abs", "reduced_tol_gap_rel", "reduced_tol_feas"), 1e-6)
_ANSWERS = "optimal", "optimal_inaccurate", "infeasible", "infeasible_inaccurate"
_LEAST_WEIGHT = 1e-7  # an outcome of weight zero would have no definite density


@dataclass(frozen=True)
class Envelope(Risk):
    """The largest E[xi Z] over the densities xi that meet `constraints(xi, weights)`.

    Both arguments are cvxpy vectors. That xi >= 0 and E[xi] = 1 goes without saying.
    """

    constraints: Constraints

    def __post_init__(self) -> None:
        _programme(self.constraints, 3).solve(np.array([-1.0, 0.0, 1.0]), np.full(3, 1 / 3), True)

    def evaluate(self, costs: Tensor, weights: Tensor) -> Tensor:
        if weights.requires_grad:
            weights = weights + _LEAST_WEIGHT * (weights == 0)
        costs, weights = _pooled(costs, weights / weights.sum(-1, keepdim=True))
        mean = expectation(costs, weights, keepdim=True).detach()
        unit = expectation((costs - mean).abs(), weights, keepdim=True).detach()
        standard = (costs - mean) / unit.where(unit > 0, 1)
        programme = _programme(self.constraints, size := costs.shape[-1])
        rows = zip(
            *(x.detach().reshape(-1, size).cpu().numpy() for x in (standard, weights)), strict=True
        )
        answers = np.array([programme.solve(z, p, weights.requires_grad) for z, p in rows])
        density, pull = (x.view_as(costs) for x in costs.new_tensor(answers).unbind(1))
        # The Lagrangian at its saddle point: the multipliers add a gradient and no value.
        moved = unit * pull * (weights - weights.detach())
        return mean[..., 0] + (weights * density * (costs - mean) - moved).sum(-1)

    def axioms(self) -> set[str]:
        return set(AXIOMS)


def _pooled(costs: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Neighbouring outcomes at their mean, in bins that narrow towards both ends."""
    if (size := costs.shape[-1]) <= _MOST_OUTCOMES:
        return costs, weights
    costs, order = costs.sort()
    weights = weights.gather(-1, order)
    turns = torch.linspace(1, -1, size, dtype=costs.dtype, device=costs.device).acos() / torch.pi
    _, bins = (turns * (_MOST_OUTCOMES - 1)).round().unique(return_inverse=True)
    empty = costs.new_zeros(*costs.shape[:-1], int(bins[-1]) + 1)
    mass = empty.index_add(-1, bins, weights)
    return empty.index_add(-1, bins, weights * costs) / mass, mass


class _Programme:
    def __init__(self, constraints: Constraints, size: int) -> None:
        try:
            import cvxpy
            from cvxpy.atoms.affine.promote import Promote
        except ImportError:
            raise ValueError("Envelope needs cvxpy: install riskrl's extra [envelope]") from None

        self._failure = cvxpy.SolverError
        self.density, self.gain = cvxpy.Variable(size, nonneg=True), cvxpy.Parameter(size)
        self.weights = cvxpy.Parameter(size, nonneg=True)
        stated = constraints(self.density, self.weights)
        kinds = cvxpy.constraints.Inequality | cvxpy.constraints.Equality
        if not isinstance(stated, list | tuple) or not all(isinstance(c, kinds) for c in stated):
            raise ValueError(
                "an envelope's function must return a list of <=, >= or == constraints"
            )
        for constraint in stated:
            if not constraint.is_dcp():
                raise ValueError(
                    f"the envelope is not convex by cvxpy's rules: {constraint}; write convex <= "
                    "concave, or affine == affine"
                )
        rules = [self.weights @ self.density == 1]

        def sparse(node: Any) -> Any:
            """A sum added to every entry would fill a dense matrix; a variable for it does not."""
            if isinstance(node, Promote) and node.is_affine() and not node.is_constant():
                rules.append((total := cvxpy.Variable(node.args[0].shape)) == node.args[0])
                return node.copy([total])
            return node.copy([sparse(part) for part in node.args]) if node.args else node

        rules += [sparse(constraint) for constraint in stated]
        self.problem = cvxpy.Problem(cvxpy.Maximize(self.gain @ self.density), rules)
        self.compiled = size <= 200 and self.problem.is_dpp()  # larger ones compile too slowly

        # cvxpy differentiates only in variables, so copies of the rules have the weights as one.
        self.free = cvxpy.Variable(size)
        self.moving = [
            (rule, rule.expr.tree_copy({id(self.weights): self.free}))
            for rule in rules
            if rule.parameters()
        ]

    def solve(self, costs: np.ndarray, weights: np.ndarray, sloped: bool) -> list[np.ndarray]:
        """The worst density and, if `sloped`, the multipliers times the rules' weight gradients."""
        self.gain.value, self.weights.value = costs * weights, weights
        for tolerance in (1e-12, 1e-8):  # gradients need the first, which is not always reachable
            options = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tolerance)
            with contextlib.suppress(self._failure), warnings.catch_warnings(action="ignore"):
                self.problem.solve(
                    "CLARABEL",
                    warm_start=False,
                    ignore_dpp=not self.compiled,
                    **options,
                    **_REDUCED,
                )
                if self.problem.status in _ANSWERS:
                    break
        else:
            raise ValueError(
                "the solver failed on the envelope; write its constraints at a scale near 1"
            )
        if self.density.value is None:
            raise ValueError(
                "the envelope is empty: no density xi >= 0 of mean 1 meets its constraints; "
                "loosen them so that xi = 1 does"
            )
        pull, self.free.value = np.zeros_like(weights), weights
        for rule, expression in self.moving if sloped else ():
            slopes, multipliers = expression.grad[self.free], np.ravel(rule.dual_value, "F")
            pull += slopes @ multipliers if np.ndim(slopes) else slopes * multipliers
        return [np.asarray(self.density.value), pull]


_programme = lru_cache(16)(_Programme)
