"""The least static risk over all policies with memory."""

from riskrl.envs.table import Unsolvable
from riskrl.risk.base import Risk
from riskrl.risk.moments import Mean
from riskrl.solvers.lattice import lattice_optimum
from riskrl.solvers.model import Model, Solution
from riskrl.solvers.nested import recursive_optimum
from riskrl.solvers.tree import tree_optimum, unroll


def static_optimum(model: Model, risk: Risk) -> Solution:
    if risk.recursive():
        return recursive_optimum(model, risk)
    if (form := risk.shortfall()) is None:
        raise Unsolvable(
            f"the static optimum needs a measure in shortfall form, and {risk} has none; use "
            "mean, cvar, mean_cvar, entropic, mean_variance, variance or oce"
        )
    if form.linear:  # a multiple of the mean has no threshold to find
        mean = recursive_optimum(model, Mean())
        return Solution(form.cash * mean.optimum, form.cash * mean.error)
    if tree := unroll(model):
        return tree_optimum(model, tree, form)
    return lattice_optimum(model, form)
