"""The optimum of V(s) = risk(cost + discount V(s')), by backward induction."""

import torch
from torch import Tensor

from riskrl.envs.table import Unsolvable
from riskrl.risk.base import Measure, Risk
from riskrl.risk.check import check_risk
from riskrl.risk.distribution import expectation
from riskrl.solvers.model import Backup, Model, Solution


def require_nestable(risk: Risk) -> None:
    """A measure that declares nothing is taken at what `check_risk` finds."""
    missing = {"monotone", "cash_additive"} - (risk.axioms() or check_risk(risk).axioms)
    if missing:
        raise Unsolvable(
            f"nested risk needs a monotone, cash-additive measure, and {risk} is not "
            f"{' or '.join(sorted(missing)).replace('_', '-')}; use objective=static, or a "
            "measure such as cvar, mean_semideviation or entropic"
        )


def nested_optimum(model: Model, risk: Risk) -> Solution:
    """The value of a random start is the mean over start states."""
    require_nestable(risk)

    def backup(outcomes: Tensor, chance: Tensor, time: int) -> Tensor:
        unit = model.discount**time  # each step takes its risk in the money of its own time
        return unit * risk(outcomes / unit, chance)

    return _bracketed(model, risk, backup, expectation)


def recursive_optimum(model: Model, risk: Risk) -> Solution:
    """The static optimum of a measure that may be taken one step at a time."""
    return _bracketed(model, risk, lambda outcomes, chance, _: risk(outcomes, chance), risk)


def _bracketed(model: Model, risk: Risk, backup: Backup, over_starts: Measure) -> Solution:
    def value(slack: float) -> float:
        return float(
            over_starts(model.induct(backup, torch.amin, slack)[0][:-1], model.table.start)
        )

    optimum = value(0)
    linear = (form := risk.shortfall()) is not None and form.linear  # a grid keeps the mean
    shifted = [value(-1), value(1)] if model.table.slack.any() and not linear else [optimum]
    return Solution(optimum, max(abs(x - optimum) for x in shifted) + model.truncation)
